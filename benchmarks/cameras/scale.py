"""What many segments cost: comparisons and messages, the rate of scoring, and the time to heal."""

import statistics
import time

import numpy as np

from benchmarks.cameras.rig import CLEAN, HOME, RECIPES, WINDOW

# What each was trained on, so that alerts resolve once it serves.
_SPECIALISTS = {name: (*r.kinds, *r.strengths) for name, r in RECIPES.items() if r.kinds}
_ROUNDS = 3
_PATIENCE = 20  # seconds; a camera that keeps its model is not compared again within the cooldown


def _records(cameras, conditions, rng, size=WINDOW):
    count = len(cameras.catalogue.labels)
    return [(name, each, rng.choice(count, size)) for name, each in conditions.items()]


def _away_from_home(cameras):
    status = cameras.site.status
    names = [name for (name,) in cameras.rows("SELECT segment FROM segments")]
    models = {name: status["segment_models"].get(name, status["active_model"]) for name in names}
    return {name: model for name, model in models.items() if model != HOME}


def shift_together(start, seed, count=1000):
    """From the first dark window until every alert has resolved and been told."""
    rng, names = np.random.default_rng(seed), [f"camera-{number}" for number in range(count)]
    unsettled = "SELECT FROM alerts WHERE state = 'firing' UNION ALL SELECT FROM outbox"
    with start() as cameras:
        for condition in (CLEAN, *[_SPECIALISTS["resnet-dark"]] * 6):
            cameras.send(_records(cameras, dict.fromkeys(names, condition), rng))
            cameras.wait_until_calm(1)
            if len(_away_from_home(cameras)) == count and not cameras.rows(unsettled):
                break
        cameras.wait(lambda: not cameras.rows("SELECT FROM outbox"), "the messages")
        print(f"{len(_away_from_home(cameras))} of {count} were swapped")
        print(f"{len(cameras.rows(unsettled))} still fire")
        cameras.report_work()


def compare_rates(start, seed, count=40):
    """The cameras take turns, so that consecutive records are never of one model."""
    rng, names = np.random.default_rng(seed), [f"camera-{number}" for number in range(count)]
    with start(mode="off") as cameras:

        def cpu_seconds(models, size):
            for place, model in enumerate(models):
                own = [f"--segment={name}" for name in names[place :: len(models)]]
                if cameras.site.status["segment_models"].get(names[place], HOME) != model:
                    cameras.site.cli("swap", model, *own)
                    cameras.wait_until_calm(0.5)
            # Each model sees the inputs that it was made for, so that no rule fires.
            conditions = {
                name: _SPECIALISTS.get(models[place % len(models)], CLEAN)
                for place, name in enumerate(names)
            }
            turns = range(8 * WINDOW // size)
            records = [each for _ in turns for each in _records(cameras, conditions, rng, size)]
            time.sleep(2)  # workers take up a swap between records
            before = cameras.cpu_seconds
            cameras.send(records)
            cameras.wait_until_judged()
            return cameras.cpu_seconds - before

        cameras.send(_records(cameras, dict.fromkeys(names, CLEAN), rng))
        cameras.wait_until_judged()
        one, four = [HOME] * 4, list(RECIPES)[:4]
        for size in (4, WINDOW):
            ratios = [cpu_seconds(one, size) / cpu_seconds(four, size) for _ in range(_ROUNDS)]
            each = ", ".join(f"{ratio:.0%}" for ratio in ratios)
            print(f"Records of {size}: {statistics.median(ratios):.0%} of the rate ({each})")


def time_healing(start, seed, count=10):
    """Four cameras shift at once, each in its own way. Each camera sends a window a second."""
    rng, names = np.random.default_rng(seed), [f"camera-{number}" for number in range(count)]
    clean = dict.fromkeys(names, CLEAN)
    shifted = clean | dict(zip(names, _SPECIALISTS.values(), strict=False))
    swapped = "SELECT activated_at FROM swaps WHERE activated_at IS NOT NULL ORDER BY 1"
    for replicas in (1, 2) * _ROUNDS:
        with start(replicas=replicas) as cameras:
            for condition in shifted.values():
                cameras.catalogue.inputs(condition)
            cameras.send(_records(cameras, clean, rng))
            cameras.wait_until_calm(5)
            began = time.time()
            while len(times := cameras.rows(swapped)) < len(_SPECIALISTS):
                if time.time() - began > _PATIENCE:
                    break
                cameras.send(_records(cameras, shifted, rng))
                time.sleep(1)
        seconds = ", ".join(f"{at.timestamp() - began:.1f}" for (at,) in times)
        print(f"{replicas} replicas: {len(times)} of 4 healed, after {seconds} s", flush=True)
