"""A day from noon to noon, with a window from each camera every half hour."""

import numpy as np

from benchmarks.cameras.rig import CLEAN, HOME, RECIPES, WINDOW

CAMERAS, OUTDOORS, IN_FOG, BROKEN = 200, 160, 30, 6
MOMENTS = 48
_CALM_SECONDS = 3
_MIX = 2  # each camera's class mix is drawn from a Dirichlet distribution of this concentration


def conditions(rng):
    """For each camera, its condition at each moment."""
    days = [[CLEAN] * MOMENTS for _ in range(CAMERAS)]
    for own in days[:OUTDOORS]:
        dusk, dawn, darkest = rng.integers(11, 14), rng.integers(35, 38), rng.integers(4, 6)
        for moment in range(dusk, dawn):
            own[moment] = ("dark", int(min(moment - dusk + 1, dawn - moment, darkest)))
    for own in days[:IN_FOG]:
        start = rng.integers(38, 40)
        own[start : start + 7] = [("fog", strength) for strength in (2, 4, 4, 4, 4, 4, 2)]
    for own in days[-BROKEN:]:
        start = rng.integers(2, 30)
        own[start:] = [("blur", int(rng.integers(4, 6)))] * (MOMENTS - start)
    return days


def play(start, seed, with_zoo=True):
    rng = np.random.default_rng(seed)
    days, names = conditions(rng), [f"camera-{number:03}" for number in range(CAMERAS)]
    swap = {} if with_zoo else {"models": [HOME], "adapt": {"output": "adapted"}}
    with start(cooldown=f"{_CALM_SECONDS}s", **swap) as cameras:
        labels = cameras.catalogue.labels
        mixes = rng.dirichlet(np.full(labels.max() + 1, _MIX), CAMERAS)
        chances = mixes[:, labels] / mixes[:, labels].sum(axis=1, keepdims=True)
        drawn = np.array([rng.choice(len(labels), (MOMENTS, WINDOW), p=own) for own in chances])
        weights = {name: entry["weights"] for name, entry in cameras.catalogue.entries.items()}
        for moment in range(MOMENTS):
            cameras.send((names[n], days[n][moment], drawn[n, moment]) for n in range(CAMERAS))
            cameras.wait_until_calm(_CALM_SECONDS)
            _note_derived(cameras, weights)
        query = "SELECT array_agg(model ORDER BY id) FROM windows GROUP BY segment ORDER BY segment"
        served = [models for (models,) in cameras.rows(query)]
        cameras.report_work()
    _report(cameras.catalogue, weights, days, chances, drawn, served)


def _note_derived(cameras, weights):
    """The daemon removes old derived models, so each is copied while it is there."""
    for path in cameras.site.folder.glob("adapted/**/*.safetensors"):
        if path.stem not in weights:
            weights[path.stem] = cameras.site.folder / path.name
            weights[path.stem].write_bytes(path.read_bytes())


def _report(catalogue, weights, days, chances, drawn, served):
    def right(model, camera, moment):
        return catalogue.right(weights[model], days[camera][moment])

    def accuracy(choose):
        return 100 * np.array(
            [[right(choose(c, m), c, m)[drawn[c, m]].mean() for m in moments] for c in cameras]
        )

    # The best model is that of the camera's condition and class mix, not of the images drawn.
    cameras, moments, zoo = range(CAMERAS), range(MOMENTS), list(RECIPES)
    expected = np.array(
        [[[right(name, c, m) @ chances[c] for name in zoo] for m in moments] for c in cameras]
    )
    for_all, for_each = expected.sum(axis=0).argmax(axis=-1), expected.argmax(axis=-1)
    strategies = {
        "Never swap": accuracy(lambda c, m: HOME),
        "The best model for all": accuracy(lambda c, m: zoo[for_all[m]]),
        "Drift Monitor": accuracy(lambda c, m: served[c][m]),
        "The best model for each": accuracy(lambda c, m: zoo[for_each[c, m]]),
    }
    never, *_, best = strategies.values()
    groups = (slice(None), slice(IN_FOG, OUTDOORS), slice(IN_FOG), slice(-BROKEN, None))
    print("| | All | Dusk | Dusk and fog | Broken | Gap closed | Most lost by a healthy camera |")
    for name, scores in strategies.items():
        means = " | ".join(f"{scores[group].mean():.1f}" for group in groups)
        closed = (scores - never).sum() / (best - never).sum()
        lost = (never - scores)[OUTDOORS:-BROKEN].mean(axis=1).max()
        print(f"| {name} | {means} | {closed:.0%} | {lost:.1f} |")
    behind = (best - strategies["Drift Monitor"]).mean(axis=0)
    print("Points behind the best, at each moment:", *behind.round(1))
