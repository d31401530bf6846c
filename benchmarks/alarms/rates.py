"""How often clean windows get `p_value < 0.01`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.alarms.rig import REFERENCE, Rig, draw, print_table, skewed, split, unseen
from benchmarks.common.corruptions import corrupt
from benchmarks.common.images import Splits
from monitor.domain.moments import Measurement

SIZES = (32, 128, 512)
REFERENCES = 5
WINDOWS = 200
RUN = 8

Windows = Callable[[int, bool], np.ndarray]


def run(data: Splits, plots: Path) -> None:
    header = [f"{size}, {mix}" for size in SIZES for mix in ("stable", "skewed")]
    print_table(["Model", "Reference", *header], _rows(data))


def _rows(data: Splits) -> Iterator[list[str]]:
    images = unseen(data)
    for name, labelled in (("resnet", True), ("vgg", True), ("mobilenet", False)):
        rig = Rig.small(data, name)
        stills = rig.cached(images.inputs)
        shares = [_stills(rig, stills, images.labels, seed, labelled) for seed in range(REFERENCES)]
        kind = "labelled" if labelled else "unlabelled"
        for case, column in zip(
            (kind, "the same, moments only"), np.swapaxes(shares, 0, 1), strict=True
        ):
            yield [name, case, *_cells(column)]
    # Frame f of image i is row i · RUN + f: the same picture under fresh sensor noise.
    rig, filmed = Rig.small(data, "resnet"), images[:6_000]
    frames = rig.measure(corrupt(filmed.inputs.repeat(RUN, axis=0), "noise", 1))
    shares = [_video(rig, frames, filmed.labels, seed) for seed in range(REFERENCES)]
    yield ["resnet", f"runs of 1 to {RUN} frames", *_cells(shares)]


def _stills(
    rig: Rig, stills: Measurement, labels: np.ndarray, seed: int, labelled: bool
) -> np.ndarray:
    (reference, test), rng = split(len(stills), seed), np.random.default_rng(seed)
    rig = rig.calibrated(stills[reference], labels[reference] if labelled else None)

    def window(size: int, skew: bool) -> np.ndarray:
        return draw(test, labels, size, skewed(labels, rng) if skew else None, rng)

    return _flagged(rig, stills, window)


def _video(rig: Rig, frames: Measurement, labels: np.ndarray, seed: int) -> np.ndarray:
    (reference, test), rng = split(len(labels), seed, 1_000), np.random.default_rng(seed)

    def film(images: np.ndarray, size: int) -> np.ndarray:
        runs = [image * RUN + np.arange(rng.integers(1, RUN + 1)) for image in images]
        return np.concatenate(runs)[:size]

    def window(size: int, skew: bool) -> np.ndarray:
        images = draw(test, labels, size // 2, skewed(labels, rng) if skew else None, rng)
        return film(rng.permutation(images), size)

    rows = film(reference, REFERENCE)
    return _flagged(rig.calibrated(frames[rows], labels[rows // RUN]), frames, window)[0]


def _flagged(rig: Rig, samples: Measurement, window: Windows) -> np.ndarray:
    """The share for each size and mix; then the same from the windows' moments alone."""
    baseline = rig.scorer.baseline()
    # Preparing is per sample, so it is done once for all windows.
    samples = baseline.prepare(samples)

    def flags(rows: np.ndarray) -> list[bool]:
        tally = samples[rows].tally()
        both = (tally, replace(tally, totals={}))
        return [baseline.assess(each)["p_value"] < 0.01 for each in both]

    cases = [(size, skew) for size in SIZES for skew in (False, True)]
    return np.mean([[flags(window(*case)) for case in cases] for _ in range(WINDOWS)], axis=0).T


def _cells(shares: np.ndarray | list[np.ndarray]) -> list[str]:
    return [f"{column.mean():.1%} ({column.max():.1%})" for column in np.transpose(shares)]
