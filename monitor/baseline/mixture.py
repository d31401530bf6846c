"""The moments that clean data has under any class mix, and the mix that explains a window.

A channel's mean and mean square are linear in the mix. Each class's offset from the reference is
kept in at most 64 components, which is exact for up to 64 classes.
"""

from dataclasses import dataclass

import numpy as np

from monitor.baseline.classes import TYPICAL_WINDOW, concentration, covariances, inverse_root
from monitor.baseline.precision import single
from monitor.domain.moments import Floats, Integers, Measurement, Moments

_COMPONENTS = 64
_MOST_SUMS = 2**26  # float32 values
_MOST_SLOTS = 2048
_SMALLEST_VARIANCE = 0.05  # of the reference's: a class of a few samples can have next to none
_RIDGE = 0.05
_FARTHEST = 1e3  # in deviations; a window beyond it says nothing more of its classes


@dataclass(frozen=True, eq=False)
class Mixture:
    reference: Moments
    mix: Floats  # (classes,)
    loadings: Floats  # (classes, components)
    components: Floats  # (components, 2 · channels): mean, then mean square, in reference units

    def expected(self, mix: Floats) -> Moments:
        weights = single(mix @ self.loadings)
        gap, square = np.split((weights @ self.components).astype(np.float64), 2)
        reference = self.reference
        return Moments(
            reference.layout,
            reference.count,
            reference.mean + gap * np.sqrt(reference.var),
            reference.var * np.maximum(1 + square - gap**2, _SMALLEST_VARIANCE),
        )


@dataclass(frozen=True, eq=False)
class MixFit:
    """Least squares for the mix, after whitening pooled features by their spread within classes."""

    projection: Floats  # from features to the whitened space that the classes span
    coordinates: Floats  # of each component in that space

    @classmethod
    def fit(cls, features: Floats, classes: Integers, components: Floats) -> "MixFit":
        """`components` are the mixture's, in the units of `features`."""
        total, between = covariances(features, classes, np.bincount(classes) / len(classes))
        # A class of one sample shows no spread, so the total stands in for part of it.
        shown = 1 - len(np.unique(classes)) / len(classes)
        whitening = inverse_root(total - shown * between, _RIDGE + len(total) / len(classes))
        directions, triangle = np.linalg.qr((components @ whitening).T)
        return cls(whitening @ directions, triangle.T)

    def solve(self, features: Floats, mixture: Mixture) -> Floats:
        target = features @ self.projection
        target /= max(np.abs(target).max() / _FARTHEST, 1)
        return nearest_mix(mixture.loadings @ self.coordinates, target, mixture.mix)


def nearest_mix(offsets: Floats, target: Floats, prior: Floats) -> Floats:
    """The mix for which `mix @ offsets` is nearest to `target`.

    A weak pull towards the prior settles what the target leaves open. Newton's method runs on the
    dual problem, which has one unknown per column however many classes there are.
    """
    pull = (1 + concentration(prior)) / TYPICAL_WINDOW
    # The last column asks, with a large weight, that the mix sum to 1.
    design, target = np.column_stack([offsets, np.full(len(prior), 1e3)]), np.append(target, 1e3)

    def primal(dual: Floats) -> tuple[Floats, float]:
        ratio = np.maximum(1 + design @ dual, 0)
        return prior * ratio, (prior @ ratio**2 + pull * dual @ dual) / 2 - dual @ target

    dual = np.zeros(len(target))
    mix, cost = primal(dual)
    for _ in range(50):
        gradient = mix @ design + pull * dual - target
        curvature = design[mix > 0].T * prior[mix > 0] @ design[mix > 0]
        step = np.linalg.solve(curvature + pull * np.eye(len(dual)), gradient)
        if gradient @ step <= 1e-12 * (1 + abs(cost)):
            break
        while (trial := primal(dual - step))[1] > cost and np.abs(step).max() > 1e-12:
            step /= 2
        dual, (mix, cost) = dual - step, trial
    return mix / mix.sum() if mix.any() else prior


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
        shares = np.bincount(self._slots[present], mix[present]).astype(np.float64)
        offsets = single(np.empty_like(self._sums[: len(shares)]))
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
    offsets *= single(weights)
    vectors = np.linalg.eigh((offsets @ offsets.T).astype(np.float64))[1][:, -_COMPONENTS:]
    return vectors / weights, single(vectors.T) @ offsets
