"""The moments that clean data has under any class mix, and the mix that explains a window.

A channel's mean and mean square are linear in the mix. Each class's offset from the reference is
kept in at most 64 components, which is exact for up to 64 classes.
"""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats, Integers, Measurement, Moments
from monitor.drift.null import concentration

_COMPONENTS = 64
_MOST_SUMS = 2**26  # float32 values
_MOST_SLOTS = 2048
_SMALLEST_VARIANCE = 0.05  # of the reference's: a class of a few samples can have next to none
_TYPICAL_WINDOW = 512


@dataclass(frozen=True, eq=False)
class Mixture:
    reference: Moments
    mix: Floats  # (classes,)
    loadings: Floats  # (classes, components)
    components: Floats  # (components, 2 · channels): mean, then mean square, in reference units

    def expected(self, mix: Floats) -> Moments:
        weights = (mix @ self.loadings).astype(np.float32)
        gap, square = np.split((weights @ self.components).astype(np.float64), 2)
        reference = self.reference
        return Moments(
            reference.layout,
            reference.count,
            reference.mean + gap * np.sqrt(reference.var),
            reference.var * np.maximum(1 + square - gap**2, _SMALLEST_VARIANCE),
        )

    def fit(self, coordinates: Floats, target: Floats) -> Floats:
        """The mix whose whitened offset, `mix @ loadings @ coordinates`, is nearest to `target`.

        A weak pull towards the reference mix settles what the moments leave open. Newton's method
        runs on the dual problem, which has one unknown per component however many classes.
        """
        pull = (1 + concentration(self.mix)) / _TYPICAL_WINDOW
        # The last column asks, with a large weight, that the mix sum to 1.
        design = np.column_stack([self.loadings @ coordinates, np.full(len(self.mix), 1e3)])
        target = np.append(target, 1e3)

        def solve(dual: Floats) -> tuple[Floats, float]:
            ratio = np.maximum(1 + design @ dual, 0)
            return self.mix * ratio, (self.mix @ ratio**2 + pull * dual @ dual) / 2 - dual @ target

        dual = np.zeros(len(target))
        mix, cost = solve(dual)
        for _ in range(50):
            gradient = mix @ design + pull * dual - target
            curvature = design.T * (self.mix * (mix > 0)) @ design + pull * np.eye(len(dual))
            step = np.linalg.solve(curvature, gradient)
            if gradient @ step <= 1e-12 * (1 + abs(cost)):
                break
            while (trial := solve(dual - step))[1] > cost and np.abs(step).max() > 1e-12:
                step /= 2
            dual, (mix, cost) = dual - step, trial
        return mix / mix.sum() if mix.any() else self.mix


class ClassSums:
    """Running sums of each class's moments. Classes past a bound on memory share one slot."""

    def __init__(self, first: Moments, classes: int) -> None:
        self._total = Moments(first.layout, 0 * first.count, first.mean, first.var)
        # Summing about a nearby origin keeps float32 precise where a mean dwarfs its deviation.
        self._origin = first.mean
        width = 2 * len(first.mean)
        slots = min(classes, _MOST_SLOTS, max(_MOST_SUMS // width, 1))
        self._sums = np.zeros((slots, width), np.float32)
        self._counts = np.zeros((slots, len(first.count)))
        self._slots = np.full(classes, -1)
        self._samples = np.zeros(classes)

    def add(self, measurement: Measurement, classes: Integers) -> None:
        for label in np.unique(classes):
            if self._slots[label] < 0:
                self._slots[label] = min(self._slots.max() + 1, len(self._sums) - 1)
            rows = np.flatnonzero(classes == label)
            moments = measurement[rows].tally().moments
            gap, count = moments.mean - self._origin, moments.layout.per_channel(moments.count)
            slot = self._slots[label]
            self._sums[slot] += np.concatenate([count * gap, count * (moments.var + gap**2)])
            self._counts[slot] += moments.count
            self._samples[label] += len(rows)
            self._total += moments

    def finish(self) -> Mixture:
        total, present = self._total, self._slots >= 0
        var = np.where(total.var > 0, total.var, 1)
        reference = Moments(total.layout, total.count / self._samples.sum(), total.mean, var)
        mix = self._samples / self._samples.sum()
        shares = np.bincount(self._slots[present], mix[present])
        offsets = np.empty((len(shares), self._sums.shape[1]), np.float32)
        for slot in range(len(shares)):
            offsets[slot] = self._offset(slot, reference)
        loadings, components = _factorise(offsets, shares)
        return Mixture(reference, mix, loadings[self._slots] * present[:, None], components)

    def _offset(self, slot: int, reference: Moments) -> Floats:
        count = np.tile(reference.layout.per_channel(self._counts[slot]), 2)
        mean, square = np.split(self._sums[slot] / np.maximum(count, 1), 2)
        gap = mean + self._origin - reference.mean
        square = square - mean**2 + gap**2
        offset = np.concatenate([gap / np.sqrt(reference.var), square / reference.var - 1])
        return np.where(count > 0, offset, 0)


def _factorise(offsets: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Principal components, with classes weighted by their share. Overwrites `offsets`."""
    weights = np.sqrt(shares)[:, None]
    offsets *= weights.astype(np.float32)
    vectors = np.linalg.eigh((offsets @ offsets.T).astype(np.float64))[1][:, -_COMPONENTS:]
    return vectors / weights, vectors.T.astype(np.float32) @ offsets
