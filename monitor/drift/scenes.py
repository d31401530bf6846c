"""Finds runs of similar frames in a reference, which say less than as many independent samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.domain.moments import Floats, Integers

_LONGEST_LAG = 1024
_SIMILAR = 0.1  # the correlation between neighbours from which frames count as correlated
_UNRELATED = 0.05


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
        return np.repeat(np.arange(len(self.starts)) % folds, self.lengths)


def find_scenes(features: Floats) -> Scenes:
    """Cut at the sharpest changes, a correlation length or two apart."""
    samples = len(features)
    correlation = _correlation(features)
    if correlation[0] < _SIMILAR:
        return Scenes(np.arange(samples), samples)
    span = int(np.argmax(correlation < _UNRELATED)) + 1
    jumps = np.square(np.diff(features, axis=0)).sum(axis=1)
    starts = [0]
    while (earliest := starts[-1] + span) + span <= samples:
        starts.append(earliest + int(np.argmax(jumps[earliest - 1 : earliest - 1 + 2 * span])))
    return Scenes(np.array(starts), samples, 1 + 2 * float(correlation[: span - 1].sum()))


def _correlation(features: Floats) -> Floats:
    """By lag, from 1: how much more alike two samples are than two that lie far apart."""
    lags = np.unique(np.geomspace(1, max(2, min(_LONGEST_LAG, len(features) // 20)), 32).round())
    distance = np.array(
        [np.square(features[lag:] - features[:-lag]).mean() for lag in lags.astype(np.int64)]
    )
    correlation = 1 - distance / max(distance[-1], 1e-12) if distance[-1] else 0 * distance
    every: Floats = np.interp(np.arange(1, lags[-1] + 1), lags, correlation)
    return every
