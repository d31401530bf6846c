"""How far a clean window's mean lies from the reference's, found by resampling the reference.

Each trial draws a skewed class mix, an error for the reference itself, and a window of whole
scenes. The first two are the same for every window of a segment, however large.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.drift.scenes import Scenes

SMALLEST_P = 1e-300

_SKEW = 0.2
_TRIALS = 2000
_SIZES = 2 ** np.arange(21)
_LEVELS = np.array([0.99, 0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.02])
_TAIL = 0.05
_LASTING_LEVEL = 0.001
_MOST_DRAWS = 32  # larger windows are scaled from this one, which keeps its heavier tail


def concentration(shares: Floats) -> float:
    """The weight of a Dirichlet around `shares`: Dirichlet(0.2) itself, if they are equal."""
    return _SKEW / float(shares @ shares)


def class_means(values: Floats, classes: Integers, count: int) -> Floats:
    """The mean row of each class; 0 for a class without rows."""
    order = np.argsort(classes, kind="stable")
    present, starts, sizes = np.unique(classes[order], return_index=True, return_counts=True)
    means = np.zeros((count, values.shape[1]))
    means[present] = np.add.reduceat(values[order], starts) / sizes[:, None]
    return means


@dataclass(frozen=True, eq=False)
class Null:
    """The distribution of a clean window's distance, for each window size."""

    quantiles: Floats  # (sizes, levels): the distance exceeded with each level's chance
    tail: Floats  # (sizes,): past the last level, the further distance that divides p by e
    lasting: float  # the distance that a clean segment's endless window all but never exceeds

    def p_value(self, distance: float, samples: int) -> float:
        quantiles, tail = self._at(samples)
        inside = np.interp(distance, [0, *quantiles], np.log([1, *_LEVELS]))
        beyond = max(distance - quantiles[-1], 0) / tail
        return max(math.exp(inside - beyond), SMALLEST_P)

    def effect(self, distance: float, samples: int) -> float:
        """The part of a distance that neither sampling nor a lasting clean error explains."""
        median = np.searchsorted(-_LEVELS, -0.5)
        noise = self._at(samples)[0][median] ** 2 - self.quantiles[-1, median] ** 2
        return math.sqrt(max(distance**2 - max(noise, 0) - self.lasting**2, 0))

    def _at(self, samples: int) -> tuple[Floats, float]:
        place, places = math.log(samples), np.log(_SIZES)
        table = np.log(np.column_stack([self.quantiles, self.tail]))
        row = np.exp([np.interp(place, places, column) for column in table.T])
        return row[:-1], float(row[-1])


class Resampler:
    """Draws clean windows from a reference whose samples have these classes and scenes."""

    def __init__(self, classes: Integers, scenes: Scenes) -> None:
        self._classes = np.unique(classes, return_inverse=True)[1]
        self._scenes = scenes
        self._sizes = np.bincount(self._classes)
        self._shares = self._sizes / len(classes)

    def null(self, residuals: Floats) -> Null:
        """`residuals` are a row per sample, each from a fit that did not see that sample."""
        rng = np.random.default_rng(0)
        residuals = (residuals - residuals.mean(axis=0)).astype(np.float32)
        mixes = rng.dirichlet(concentration(self._shares) * self._shares, _TRIALS)
        windows = _Windows(residuals, self._classes, self._scenes, mixes, rng)
        lasting = mixes @ class_means(residuals, self._classes, len(self._sizes))
        lasting += windows.noise(np.maximum(1 / (mixes**2 @ (1 / self._sizes)), 1))
        doubt = np.exp(self._scale_error(residuals) * rng.standard_normal(_TRIALS))
        lasting = lasting.astype(np.float32)
        distances = np.array(
            [np.linalg.norm(lasting + windows.noise(size), axis=1) * doubt for size in _SIZES]
        )
        floor = 1e-6 * distances.max() + 1e-9
        edge = np.quantile(distances, 1 - _TAIL, axis=1, keepdims=True)
        return Null(
            np.quantile(distances, 1 - _LEVELS, axis=1).T + floor,
            np.maximum(distances - edge, 0).mean(axis=1) / _TAIL + floor,
            float(np.quantile(distances[-1], 1 - _LASTING_LEVEL)),
        )

    def _scale_error(self, residuals: Floats) -> float:
        """The relative standard error of the residuals' own spread."""
        energy = np.square(residuals).sum(axis=1)
        independent = len(energy) / self._scenes.frames
        return float(energy.std() / (energy.mean() + 1e-30) / math.sqrt(independent) / 2)


class _Windows:
    """The sampling noise of a window's mean, for each trial's class mix."""

    def __init__(
        self,
        residuals: Floats,
        classes: Integers,
        scenes: Scenes,
        mixes: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._scenes, self._rng = scenes, rng
        self._sums = np.zeros((len(residuals) + 1, residuals.shape[1]), np.float32)
        np.cumsum(residuals, axis=0, out=self._sums[1:])
        # A scene counts for the class of its first sample.
        present, self._classes = np.unique(classes[scenes.starts], return_inverse=True)
        self._mixes = mixes[:, present] + 1e-12
        self._mixes /= self._mixes.sum(axis=1, keepdims=True)
        totals = np.column_stack([np.add.reduceat(residuals, scenes.starts), scenes.lengths])
        expected = self._mixes @ class_means(totals, self._classes, len(present))
        self._centre = (expected[:, :-1] / expected[:, -1:]).astype(np.float32)
        self._largest = round(_MOST_DRAWS * scenes.lengths.mean())

    def noise(self, samples: int | Floats) -> Floats:
        if np.ndim(samples) == 0 and samples < self._largest:
            return self._draw(int(samples))
        scale = np.sqrt(self._largest / np.reshape(samples, (-1, 1))).astype(np.float32)
        return scale * (self._draw(self._largest) if np.ndim(samples) else self._large)

    @cached_property
    def _large(self) -> Floats:
        return self._draw(self._largest)

    def _draw(self, samples: int) -> Floats:
        total = np.zeros_like(self._centre)
        missing = np.full(_TRIALS, samples)
        while missing.any():
            scene = self._pick()
            start, taken = self._scenes.starts[scene], self._scenes.lengths[scene].clip(max=missing)
            total += self._sums[start + taken] - self._sums[start]
            missing -= taken
        return total / samples - self._centre

    def _pick(self) -> Integers:
        """A scene for each trial, of a class drawn from its mix."""
        ladder, order, firsts, sizes = self._tables
        trials = np.arange(_TRIALS)
        classes = np.searchsorted(ladder, trials + self._rng.random(_TRIALS)) - trials * len(sizes)
        classes = classes.clip(0, len(sizes) - 1)
        picked: Integers = order[firsts[classes] + self._rng.integers(sizes[classes])]
        return picked

    @cached_property
    def _tables(self) -> tuple[Floats, Integers, Integers, Integers]:
        sizes = np.bincount(self._classes)
        order = np.argsort(self._classes, kind="stable")
        return np.cumsum(self._mixes), order, np.cumsum(sizes) - sizes, sizes
