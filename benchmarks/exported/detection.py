"""False alarms and shifts caught: eager against folded, and the whole network against its start."""

import argparse
from collections.abc import Iterator

import numpy as np

from benchmarks.alarms.rig import Rig, draw, print_table, skewed
from benchmarks.common import images
from benchmarks.common.corruptions import KINDS, corrupt
from benchmarks.exported.networks import DEPTHS, SMALL_SIDE, Network
from monitor.domain.moments import Layout, Measurement
from monitor.scoring.scorer import Scorers

IMAGES = {"resnet18.a1_in1k": (2_000, 96), "resnet50.a1_in1k": (1_000, 48)}
"""Clean images, half of which are the reference, and images under each corruption."""

WINDOW = 32
CLEAN_WINDOWS = 200
SHIFTED_WINDOWS = 20
LEVEL = 0.01


def run(network: Network, options: argparse.Namespace) -> None:
    test = images.load(options.images).test
    unchanged, changed = IMAGES[network.name]
    clean, others = test[:unchanged], test.inputs[unchanged:]
    shifted = [
        corrupt(others[place * changed :][:changed], kind, strength=1)
        for place, kind in enumerate(KINDS)
    ]
    header = ["Layers", "Clean", "Skewed", "Mild", *KINDS]
    print_table(header, _rows(network, clean, shifted))


def _rows(network: Network, clean: images.Images, shifted: list[np.ndarray]) -> Iterator[list[str]]:
    for form, depths in (("eager", ()), ("folded", DEPTHS)):
        scorers = Scorers(network.zoo(form, SMALL_SIDE))
        rig = Rig("net", scorers, scorers.get("net"), network.cache)
        whole = [rig.cached(inputs) for inputs in (clean.inputs, *shifted)]
        for depth in (None, *depths):
            samples, *mild = (_start(each, depth) for each in whole)
            stable, tilted, *kinds = _flagged(rig, samples, clean.labels, mild)
            shares = stable, tilted, np.mean(kinds)
            cells = [*(f"{each:.1%}" for each in shares), *(f"{each:.0%}" for each in kinds)]
            yield [f"{form}, {depth or 'all'}", *cells]


def _start(whole: Measurement, depth: int | None) -> Measurement:
    """What `drift.first_layers` measures: those layers' columns, and no outputs."""
    if depth is None:
        return whole
    layout = Layout(whole.layout.layers[:depth])
    end = layout.widths.sum()
    return Measurement(layout, whole.count[:, :depth], whole.mean[:, :end], whole.var[:, :end])


def _flagged(
    rig: Rig, samples: Measurement, labels: np.ndarray, mild: list[Measurement]
) -> list[float]:
    """The share of stable windows, of skewed ones, and of those of each corruption."""
    rng = np.random.default_rng(0)
    reference, rest = np.split(rng.permutation(len(samples)), 2)
    rig = rig.calibrated(samples[reference], None)
    mixes = [None] * CLEAN_WINDOWS, [skewed(labels, rng) for _ in range(CLEAN_WINDOWS)]
    return [
        *(_share(rig, samples, [draw(rest, labels, WINDOW, m, rng) for m in mix]) for mix in mixes),
        *(_share(rig, each, _windows(np.arange(len(each)), rng)) for each in mild),
    ]


def _windows(rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.choice(rows, WINDOW, replace=False) for _ in range(SHIFTED_WINDOWS)]


def _share(rig: Rig, samples: Measurement, windows: list[np.ndarray]) -> float:
    return float(np.mean([rig.p_value(samples[rows]) < LEVEL for rows in windows]))
