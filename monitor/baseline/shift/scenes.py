"""Finds runs of similar frames in a reference, which say less than as many independent samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.baseline.classes import class_means, inverse_root
from monitor.domain.moments import Floats, Integers

_LONGEST_LAG = 1024
_SIMILAR = 0.12  # the correlation between neighbours from which frames count as correlated
_UNRELATED = 0.05
_RIDGE = 0.3


@dataclass(frozen=True, eq=False)
class Scenes:
    """A cut of the reference into stretches that are close to independent of each other."""

    starts: Integers
    samples: int
    frames: float = 1.0  # how many consecutive samples say as much as one independent sample

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.starts, append=self.samples)

    def folds(self, folds: int) -> Integers:
        """A fold for each sample. A scene is never split, or its frames would test each other."""
        shuffled = np.random.default_rng(folds).permutation(len(self.starts))
        return np.repeat(shuffled % folds, self.lengths)

    def among(self, rows: Integers) -> "Scenes":
        """The same cut, of only these samples."""
        starts = np.unique(np.searchsorted(rows, self.starts))
        return Scenes(starts[starts < len(rows)], len(rows), self.frames)

    def spill(self, centred: Floats) -> float:
        """How much the likeness of neighbouring scenes multiplies a mean's variance."""
        if self.frames == 1:
            return 1.0
        totals = np.add.reduceat(centred, self.starts)
        likeness = (totals[1:] * totals[:-1]).sum() / (np.square(totals).sum() + 1e-30)
        return 1 + 2 * max(float(likeness), 0)


def find_scenes(features: Floats, classes: Integers) -> Scenes:
    """Cut at the sharpest changes, one to three correlation lengths apart."""
    samples = len(features)
    looks = _looks(features, classes)
    correlation = _correlation(looks)
    if correlation[0] < max(_SIMILAR, 2.5 / np.sqrt(samples)):
        return Scenes(np.arange(samples), samples)
    span = int(np.argmax(correlation < _UNRELATED)) + 1
    jumps = np.square(np.diff(looks, axis=0)).sum(axis=1)
    starts = [0]
    while (earliest := starts[-1] + span) + span <= samples:
        starts.append(earliest + int(np.argmax(jumps[earliest - 1 : earliest - 1 + 2 * span])))
    return Scenes(np.array(starts), samples, 1 + 2 * float(correlation[: span - 1].sum()))


def _looks(features: Floats, classes: Integers) -> Floats:
    """Unit rows in which sharing a class, as neighbours in a sorted folder do, is no likeness."""
    rows = features - class_means(features, classes, classes.max() + 1)[classes]
    rows = rows @ inverse_root(rows.T @ rows / len(rows), _RIDGE)
    looks: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3)
    return looks


def _correlation(looks: Floats) -> Floats:
    """By lag, from 1: how much more alike two samples are than two that lie far apart."""
    longest = min(max(len(looks) // 10, 2), _LONGEST_LAG)
    lags = np.unique(np.geomspace(1, longest, 48).round().astype(np.int64))
    likeness = np.array([np.vdot(looks[lag:], looks[:-lag]) / (len(looks) - lag) for lag in lags])
    far = max(likeness[-1], 0)
    whole = np.vdot(looks, looks) / len(looks)
    correlation = (likeness - far) / max(whole - far, 1e-9)
    every: Floats = np.interp(np.arange(1, longest + 1), lags, correlation)
    return every
