"""How far a clean window's mean lies from the reference's, found by resampling the reference.

Each trial draws a skewed class mix, an error for the reference itself, and a window of whole
scenes. The first two last: they are the same in every window of a segment, however large.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.baseline.classes import class_means, skewed_mixes
from monitor.baseline.precision import single
from monitor.baseline.shift.scenes import Scenes
from monitor.domain.moments import Floats, Integers

SMALLEST_P = 1e-300

_TRIALS = 2000
_SIZES = [2**power for power in range(21)]
_LEVELS = np.array([0.99, 0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01, 0.005])
_LOG_LEVELS = np.log([1, *_LEVELS])
_MEDIAN = 3
_TAIL = 0.025
_LASTING_LEVEL = 0.001
_MOST_DRAWS = 128  # scenes; larger windows are scaled from such a one, and keep its heavier tail
_LEAST_DOUBT = 0.01


@dataclass(frozen=True, eq=False)
class Null:
    """The distribution of a clean window's distance, for each window size."""

    quantiles: Floats  # (sizes, levels): the distance exceeded with each level's chance
    tail: Floats  # (sizes,): past the last level, the further distance that divides p by e
    lasting: float  # the distance that a clean segment's endless window all but never exceeds

    def p_value(self, distance: float, samples: int, bounded: bool = True) -> float:
        """The tail is exponential, so heavier than the Gaussian one that means tend to.

        Unless each sample's part is `bounded`, one odd sample can make any distance, and the tail
        is a power law.
        """
        quantiles, tail = _at(self, samples)
        inside = np.interp(distance, [0, *quantiles], _LOG_LEVELS)
        last = quantiles[-1]
        beyond = max(distance - last, 0)
        beyond = (beyond if bounded else last * math.log1p(beyond / last)) / tail
        return max(math.exp(inside - beyond), SMALLEST_P)

    def effect(self, distance: float, samples: int) -> float:
        """The part of a distance that neither sampling nor a lasting clean error explains."""
        noise = _at(self, samples)[0][_MEDIAN] ** 2 - self.quantiles[-1, _MEDIAN] ** 2
        return math.sqrt(max(distance**2 - max(noise, 0) - self.lasting**2, 0))


@lru_cache(256)
def _at(null: Null, samples: int) -> tuple[list[float], float]:
    """The quantiles and the tail for a number of samples, which most windows share."""
    place = min(math.log2(samples), len(null.tail) - 1)
    table = np.column_stack([null.quantiles, null.tail])
    below, above = np.log(table[[math.floor(place), math.ceil(place)]])
    *quantiles, tail = np.exp(below + place % 1 * (above - below)).tolist()
    return quantiles, tail


class Resampler:
    """Seeded trials for a reference whose samples have these classes and scenes."""

    def __init__(self, classes: Integers, scenes: Scenes) -> None:
        rng = np.random.default_rng(0)
        self.scenes = scenes
        self.classes = np.unique(classes, return_inverse=True)[1]
        self._sizes = np.bincount(self.classes)
        self._mixes = skewed_mixes(self._sizes, _TRIALS, rng)
        self.shares = self._sizes / len(classes)
        # How much of each class's offset a skewed mix adds to a window's variance.
        self.skew = self._mixes.var(axis=0) / np.maximum(1 - self.shares, 1e-9)
        self._doubts = rng.standard_normal(_TRIALS)
        self._picker = _Picker(self.classes, scenes, self._mixes, rng)
        self._largest = round(_MOST_DRAWS * scenes.lengths.mean())
        sizes = [size for size in _SIZES if size < self._largest]
        self._windows = [_Windows(self._picker, size) for size in (*sizes, self._largest)]
        self._references = _Windows(self._picker, self._largest // 4)

    def null(self, residuals: Floats, class_spread: float = math.inf) -> Null:
        """`residuals` are a row per sample, each from a fit that did not see that sample.

        `class_spread` bounds the true variance of their class means.
        """
        residuals = residuals - residuals.mean(axis=0)
        sums = single(np.cumsum(np.insert(residuals, 0, 0, axis=0), axis=0))
        sums *= math.sqrt(self.scenes.spill(residuals))
        centre = self._picker.expected(sums)
        noises = [windows.means(sums) - centre for windows in self._windows]
        error = (self._references.means(sums) - centre) * math.sqrt(self._references.samples)
        lasting = single(self._lasting(residuals, error, class_spread))
        distances = np.empty((len(_SIZES), _TRIALS))
        parts = [(_dot(noise, noise), _dot(noise, lasting)) for noise in noises]
        for step, size in enumerate(_SIZES):
            square, cross = parts[min(step, len(parts) - 1)]
            scale = math.sqrt(min(self._largest / size, 1))
            distances[step] = scale**2 * square + 2 * scale * cross
        distances = np.sqrt(np.maximum(distances + _dot(lasting, lasting), 0))
        return _summary(distances * np.exp(self._doubt(residuals) * self._doubts))

    def _lasting(self, residuals: Floats, error: Floats, class_spread: float) -> Floats:
        """What the mix and the reference's error add. `error` is that of a one-sample reference."""
        samples, count = len(residuals), len(self._sizes)
        means = class_means(residuals, self.classes, count)
        # Whatever the class means show beyond their true spread is this error, already counted.
        shown = max(self._sizes @ _dot(means, means) / samples - class_spread, 0)
        expected = _dot(error, error).mean() * count / samples
        unshown = max(1 - shown / expected, 0) if expected else 0
        variance = (1 - unshown) / samples + unshown * self._mixes**2 @ (1 / self._sizes)
        lasting: Floats = self._mixes @ means + error * np.sqrt(variance)[:, None]
        return lasting

    def _doubt(self, residuals: Floats) -> float:
        """The relative standard error of the residuals' own spread."""
        energy = _dot(residuals, residuals)
        independent = len(energy) / self.scenes.frames
        error = energy.std() / (energy.mean() + 1e-30) / math.sqrt(independent) / 2
        return math.hypot(error, _LEAST_DOUBT)


class _Picker:
    """Picks a scene for each trial, by that trial's mix. A scene has its first sample's class."""

    def __init__(
        self, classes: Integers, scenes: Scenes, mixes: Floats, rng: np.random.Generator
    ) -> None:
        self.scenes, self._rng = scenes, rng
        present, self._classes = np.unique(classes[scenes.starts], return_inverse=True)
        self._mixes = mixes[:, present] + 1e-12
        self._mixes /= self._mixes.sum(axis=1, keepdims=True)
        self._ladder = np.cumsum(self._mixes)  # trial t owns the rungs from t to t + 1
        self._order = np.argsort(self._classes, kind="stable")
        self._sizes = np.bincount(self._classes)
        self._firsts = np.cumsum(self._sizes) - self._sizes

    def pick(self) -> Integers:
        trials, count = np.arange(_TRIALS), len(self._sizes)
        rungs = np.searchsorted(self._ladder, trials + self._rng.random(_TRIALS))
        classes = (rungs - trials * count).clip(0, count - 1)
        picked: Integers = self._order[
            self._firsts[classes] + self._rng.integers(self._sizes[classes])
        ]
        return picked

    def expected(self, sums: Floats) -> Floats:
        """The mean that each trial's windows tend to, given the rows' running sums."""
        starts, lengths = self.scenes.starts, self.scenes.lengths
        totals = np.column_stack([sums[starts + lengths] - sums[starts], lengths])
        expected = self._mixes @ class_means(totals, self._classes, len(self._sizes))
        return (expected[:, :-1] / expected[:, -1:]).astype(sums.dtype)


class _Windows:
    """A window for each trial, as a sparse matrix that turns running sums into means."""

    def __init__(self, picker: _Picker, samples: int) -> None:
        from scipy.sparse import csr_array

        scenes, missing = picker.scenes, np.full(_TRIALS, samples)
        ends: list[Integers] = []
        while missing.any():
            scene = picker.pick()
            taken = np.minimum(scenes.lengths[scene], missing)
            ends += [scenes.starts[scene] + taken, scenes.starts[scene]]
            missing -= taken
        columns = np.column_stack(ends).ravel()
        weights = np.tile(np.array([1, -1], np.float32) / samples, len(columns) // 2)
        rows = np.arange(_TRIALS + 1) * len(ends)
        self.samples = samples
        self._matrix = csr_array((weights, columns, rows), (_TRIALS, scenes.samples + 1))

    def means(self, sums: Floats) -> Floats:
        means: Floats = self._matrix @ sums
        return means


def _summary(distances: Floats) -> Null:
    edge = np.quantile(distances, 1 - _TAIL, axis=1)
    excess = np.maximum(distances - edge[:, None], 0).mean(axis=1) / _TAIL
    # A reference that never varies would otherwise make rounding significant.
    floor = 1e-3 / np.sqrt(_SIZES).clip(max=32)
    return Null(
        np.quantile(distances, 1 - _LEVELS, axis=1).T + floor[:, None],
        excess + floor,
        float(np.quantile(distances[-1], 1 - _LASTING_LEVEL)),
    )


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products
