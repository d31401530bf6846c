"""The moments that clean data has under any class mix, and the mix that explains a window.

A channel's mean and mean square are linear in the mix. Each class's offset from the reference is
kept in at most 64 components, which is exact for up to 64 classes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.baseline.classes import TYPICAL_WINDOW, concentration, covariances, inverse_root
from monitor.baseline.precision import single
from monitor.domain.moments import Floats, Integers, Measurement, Moments

_COMPONENTS = 64
_MOST_SUMS = 2**26  # float32 values
_MOST_SLOTS = 2048
_SMALLEST_VARIANCE = 0.05  # of the reference's: a class of a few samples can have next to none
_RIDGE = 0.05
_SUM_WEIGHT = 1e3
_FARTHEST = 1e3  # in deviations; a window beyond it says nothing more of its classes


@dataclass(frozen=True, eq=False)
class Mixture:
    reference: Moments
    mix: Floats  # (classes,)
    loadings: Floats  # (classes, components)
    components: Floats  # (components, 2 · channels): mean, then mean square, in reference units

    def expected(self, mix: Floats) -> Moments:
        weights = single(mix @ self.loadings)
        gap, square = (weights @ self.components).astype(np.float64).reshape(2, -1)
        reference = self.reference
        return Moments(
            reference.layout,
            reference.count,
            reference.mean + gap * self._deviation,
            reference.var * np.maximum(1 + square - gap**2, _SMALLEST_VARIANCE),
        )

    @cached_property
    def _deviation(self) -> Floats:
        return np.sqrt(self.reference.var)


@dataclass(frozen=True, eq=False)
class MixFit:
    """Least squares for the mix, after whitening pooled features by their spread within classes."""

    projection: Floats  # from features to the whitened space that the classes span
    coordinates: Floats  # of each component in that space
    luck: float | None = None  # the squared length that the target of one sample seldom exceeds

    @classmethod
    def fit(cls, features: Floats, classes: Integers, components: Floats) -> "MixFit":
        """`components` are the mixture's, in the units of `features`."""
        total, between = covariances(features, classes, np.bincount(classes) / len(classes))
        # A class of one sample shows no spread, so the total stands in for part of it.
        shown = 1 - len(np.unique(classes)) / len(classes)
        whitening = inverse_root(total - shown * between, _RIDGE + len(total) / len(classes))
        directions, triangle = np.linalg.qr((components @ whitening).T)
        fit = cls(whitening @ directions, triangle.T)
        spanned = fit.projection @ fit._spanned
        spread = spanned.T @ total @ spanned
        # A squared length's mean, and two of its deviations.
        luck = np.trace(spread) + 2 * np.sqrt(2 * np.square(spread).sum())
        return replace(fit, luck=float(luck))

    def beyond_luck(self, target: Floats, noise: float) -> float:
        """The share of a target that is more than sampling, whose variance is `noise` samples'."""
        if self.luck is None:
            return 1.0
        length = float(np.square(target @ self._spanned).sum())
        return max(1 - self.luck * noise / max(length, 1e-30), 0.0)

    def solver(self, mixture: Mixture) -> "MixSolver":
        return MixSolver(mixture.loadings @ self.coordinates, mixture.mix)

    def target(self, features: Floats) -> Floats:
        target = features @ self.projection
        return target / max(float(np.abs(target).max()) / _FARTHEST, 1)

    @cached_property
    def _spanned(self) -> Floats:
        """The directions in which classes differ. Their offsets sum to 0, so one is rounding."""
        _, lengths, directions = np.linalg.svd(self.coordinates, full_matrices=False)
        spanned: Floats = directions[lengths > 1e-4 * lengths[0]].T
        return spanned


class MixSolver:
    """Finds the mix for which `mix @ offsets` is nearest to a target.

    A weak pull towards the prior settles what the target leaves open. Newton's method runs on the
    dual problem, which has one unknown per column however many classes there are.
    """

    def __init__(self, offsets: Floats, prior: Floats) -> None:
        self._whole_prior, self._present = prior, np.flatnonzero(prior)
        self._prior = prior[self._present]
        self._pull = (1 + concentration(prior)) / TYPICAL_WINDOW
        # The last column asks, with a large weight, that the mix sum to 1.
        ones = np.full(len(self._present), _SUM_WEIGHT)
        self._design = np.column_stack([offsets[self._present], ones])
        self._weighted = self._design * np.sqrt(self._prior)[:, None]
        self._ridge = self._pull * np.eye(self._design.shape[1])
        self._first_inverse = np.linalg.inv(self._curvature(self._weighted))

    def nearest(self, target: Floats) -> Floats:
        design, prior, pull = self._design, self._prior, self._pull
        target = np.append(target, _SUM_WEIGHT)

        def primal(dual: Floats) -> tuple[Floats, float]:
            ratio = np.maximum(1 + design @ dual, 0)
            mix = prior * ratio
            return mix, (mix @ ratio + pull * (dual @ dual)) / 2 - dual @ target

        dual = np.zeros(len(target))
        mix, cost = primal(dual)
        for turn in range(50):
            gradient, held = mix @ design + pull * dual - target, mix > 0
            if turn:
                step = np.linalg.solve(self._curvature(self._weighted[held]), gradient)
            else:  # every search begins with all the classes
                step = self._first_inverse @ gradient
            if gradient @ step <= 1e-12 * (1 + abs(cost)):
                break
            is_whole = True
            while (trial := primal(dual - step))[1] > cost and np.abs(step).max() > 1e-12:
                step, is_whole = step / 2, False
            dual, (mix, cost) = dual - step, trial
            if turn and is_whole and np.array_equal(mix > 0, held):
                break  # among the same classes the cost is quadratic, so the step was exact
        if not mix.any():
            return self._whole_prior
        whole = np.zeros(len(self._whole_prior))
        whole[self._present] = mix / mix.sum()
        return whole

    def _curvature(self, rows: Floats) -> Floats:
        return rows.T @ rows + self._ridge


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
