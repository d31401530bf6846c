"""What the probe costs a server and the daemon, and what it catches beside the daemon.

    OMP_NUM_THREADS=1 python -m benchmarks.probe IMAGES [--only cost detection]

IMAGES holds `train/<class>/*` and `test/<class>/*`.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import torch

from benchmarks import speed
from benchmarks.alarms.rig import Rig, print_table
from benchmarks.common import images
from benchmarks.common.corruptions import KINDS, corrupt
from benchmarks.speed import Row
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.moments import Tally
from monitor.domain.records import UNNAMED, Batch, Probed
from monitor.models.threads import set_threads
from monitor.models.zoo import Zoo
from monitor.probe import attach
from monitor.records.probe_record import decode_probed, encode_probed
from monitor.scoring.scorer import Scorers

PREPROCESS = {"resize": 112, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
REFERENCE = 1_000
CLEAN_IMAGES = 512
SHIFTED_IMAGES = 64  # of each corruption
CALL = 8  # samples in a call of the served model, and in its record
WINDOW = 32
CLEAN_WINDOWS = 500
SHIFTED_WINDOWS = 30
LEVEL = 0.01
RECORD = 256  # samples, which is the probe's default
ROUTES = ("the daemon", "the probe", "pooled moments alone")


def cost(network: speed.Rig) -> Iterator[Row]:
    layouts = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}
    for title, layout in layouts.items():
        for batch in (speed.BATCH, 1):
            ratio = _serving_ratio(network, layout, batch)
            yield Row(f"Serving with the probe, against without: {title}, batch {batch}", ratio)


def _serving_ratio(network: speed.Rig, layout: torch.memory_format, batch: int) -> float:
    bare, probed = network.served(layout), network.served(layout)
    calls = network.images.to(memory_format=layout).split(batch)[:8]
    with attach(probed, lambda record, segment: None) as probe:
        # Flushing charges every round with the probe's own thread and a whole record.
        with_probe = network.timed(lambda: ([probed(x) for x in calls], probe.flush()))
        (ratio,) = network.race(network.timed(lambda: [bare(x) for x in calls]), with_probe)
    if probe.dropped:
        sys.exit(f"the probe dropped samples: {probe.dropped}")
    return ratio


def detection(network: speed.Rig) -> Iterator[Row]:
    data = images.load(network.options.images)
    entry = {"factory": "timm:create_model", "args": network.args, "preprocess": PREPROCESS}
    scorers = Scorers(Zoo(Manifest(models={"net": entry}), DriftSettings(), ComputeSettings()))
    rig = Rig("net", scorers, scorers.get("net"), data.cache / "probe")
    reference, clean, others = np.split(data.test.inputs, [REFERENCE, REFERENCE + CLEAN_IMAGES])
    rig = rig.calibrated(rig.cached(reference), None)
    false_alarms = _flagged(rig, network, clean, CLEAN_WINDOWS)
    caught = []
    for kind, pixels in zip(KINDS, _pieces(others, SHIFTED_IMAGES), strict=False):
        caught.append(_flagged(rig, network, corrupt(pixels, kind, strength=1), SHIFTED_WINDOWS))
        print(kind, *(f"{share:.0%}" for share in caught[-1]), file=sys.stderr)
    shares = np.mean(caught, axis=0)
    for route, share in zip(ROUTES, shares, strict=True):
        yield Row(f"Mild shifts caught by {route}", share, "{:.1%}")
    yield Row("The probe's, against the daemon's", shares[1] / shares[0])
    for route, share in zip(ROUTES, false_alarms, strict=True):
        yield Row(f"Clean windows flagged by {route}", share, "{:.1%}")
    yield from _reading(rig, network, clean[:RECORD])


def _flagged(rig: Rig, network: speed.Rig, pixels: np.ndarray, windows: int) -> np.ndarray:
    """The share of the same windows that each of the `ROUTES` flags."""
    scorer, measured = rig.scorer, rig.cached(pixels)
    probed = [decode_probed(each).probed for each in _records(rig, network, pixels, CALL)]
    routes = (
        [scorer.tally(rows) for rows in _pieces(measured, CALL)],
        [scorer.adopt(each).tally for each in probed],
        [scorer.adopt(Probed(each.version, each.tally)).tally for each in probed],
    )
    rng = np.random.default_rng(0)
    draws = [rng.choice(len(probed), WINDOW // CALL, replace=False) for _ in range(windows)]

    def is_flagged(tallies: list[Tally]) -> bool:
        return scorer.baseline().assess(reduce(add, tallies))["p_value"] < LEVEL

    return np.mean([[is_flagged([r[at] for at in draw]) for r in routes] for draw in draws], axis=0)


def _reading(rig: Rig, network: speed.Rig, pixels: np.ndarray) -> Iterator[Row]:
    """What one window of the default size takes, from its bytes to its scores."""
    records = _records(rig, network, pixels, RECORD)
    tally = reduce(add, (decode_probed(each).probed.tally for each in records))
    pooled = [encode_probed(Probed(rig.scorer.model.version, tally))]
    for route, values in zip(ROUTES[1:], (records, pooled), strict=True):
        seconds = []
        for _ in range(network.options.rounds):
            start = time.process_time()
            tallies = [rig.scorer.adopt(decode_probed(each).probed).tally for each in values]
            rig.scorer.assess(reduce(add, tallies))
            seconds.append(time.process_time() - start)
        title = f"{RECORD} samples from {route}"
        yield Row(f"{title}: records", len(values), "{}")
        yield Row(f"{title}: size", sum(map(len, values)) / 1000, "{:,.0f} kB")
        yield Row(f"{title}: the daemon's time", 1000 * np.median(seconds), "{:.0f} ms")


def _records(rig: Rig, network: speed.Rig, pixels: np.ndarray, samples: int) -> list[bytes]:
    """What the probe of a separately loaded copy of the network sends of these images."""
    served, records = network.served(torch.contiguous_format), []
    probe = attach(served, lambda record, _: records.append(record), samples=samples, max_age=1e6)
    with probe, torch.inference_mode():
        for call in _pieces(pixels, CALL):
            (feed,) = rig.scorer.model.feeds([Batch(call)])
            served(feed.inputs[UNNAMED])
        probe.flush(timeout=600)
    if probe.sent != len(pixels):
        sys.exit(f"the probe dropped samples: {probe.dropped}")
    return records


def _pieces(samples, size: int) -> list:
    return [samples[start : start + size] for start in range(0, len(samples), size)]


GROUPS = {"cost": cost, "detection": detection}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--models", nargs="+", choices=speed.MODELS, default=list(speed.MODELS))
    parser.add_argument("--rounds", type=int, default=15)
    parser.set_defaults(clock="process_time")  # which counts the probe's own thread
    options = parser.parse_args()
    set_threads(None)  # as every command does

    table: dict[str, list[Row]] = {}
    for title in options.models:
        network = speed.Rig(speed.MODELS[title], options)
        for row in (row for group in options.only for row in GROUPS[group](network)):
            print(f"{title}: {row.title}: {row}", file=sys.stderr)
            table.setdefault(row.title, []).append(row)
    print_table(["", *options.models], ([title, *rows] for title, rows in table.items()))


if __name__ == "__main__":
    main()
