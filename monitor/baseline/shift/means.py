"""Tests for a shift in the mean of some features, blind to the class mix.

The statistic is a Mahalanobis distance. Its covariance is that of a clean window's mean under a
skewed mix, so directions in which classes differ count for little, and directions in which clean
samples hardly vary count for much.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.baseline.classes import TYPICAL_WINDOW, covariances, inverse_root
from monitor.baseline.shift.null import Null, Resampler
from monitor.domain.moments import Floats, Integers

_FOLDS = 5
_NOTABLE = 0.05
_LONGEST = 0.995, 1.25  # a bounded test cuts at this quantile of clean lengths, times this


class View(NamedTuple):
    """The columns that one test reads. A small ridge makes it favour their quietest directions."""

    columns: Integers
    ridge: float


class Finding(NamedTuple):
    p_value: float
    effect: float


@dataclass(frozen=True, eq=False)
class ShiftTest:
    """A bounded test cuts each sample's whitened length, so that no one frame can raise an alarm.

    It must be given samples one by one. An unbounded test is linear, and may be given their mean.
    """

    columns: Integers
    centre: Floats
    whitening: Floats
    longest: float  # infinite if unbounded
    offset: Floats  # the mean that cutting leaves clean samples with
    null: Null

    @classmethod
    def fit(cls, features: Floats, view: View, resampler: Resampler, bounded: bool) -> "ShiftTest":
        """`features` are a row per sample, each column of about unit variance."""
        features, classes = features[:, view.columns], resampler.classes
        ridge = view.ridge + 0.1 * len(view.columns) * resampler.scenes.frames / len(features)

        def fit_whitening(rows: Floats, labels: Integers) -> Floats:
            total, skew = covariances(rows, labels, resampler.skew)
            return inverse_root(total + TYPICAL_WINDOW * skew, ridge)

        # A whitening flatters the samples it was fitted on, so the null comes from others.
        residuals = np.empty_like(features)
        folds = resampler.scenes.folds(_FOLDS)
        for fold in np.unique(folds):
            held, seen = folds == fold, features[folds != fold]
            whitening = fit_whitening(seen, classes[~held])
            residuals[held] = (features[held] - seen.mean(axis=0)) @ whitening
        lengths = np.linalg.norm(residuals, axis=1)
        level, margin = _LONGEST
        longest = max(margin * float(np.quantile(lengths, level)), 1.0) if bounded else math.inf
        cut = _cut(residuals, longest)
        whitening = fit_whitening(features, classes)
        between = covariances(features, classes, resampler.shares)[1]
        return cls(
            view.columns,
            features.mean(axis=0),
            whitening.astype(np.float32),
            longest,
            (cut - residuals).mean(axis=0),
            resampler.null(cut, class_spread=float(np.sum(between @ whitening * whitening))),
        )

    def residuals(self, features: Floats) -> Floats:
        whitened = (features[..., self.columns] - self.centre) @ self._whitening
        return _cut(whitened, self.longest) - self.offset

    def judge(self, mean_residual: Floats, samples: int) -> Finding:
        distance = min(math.hypot(*mean_residual.tolist()), 1e100)  # its square must stay finite
        p_value = self.null.p_value(distance, samples, bounded=math.isfinite(self.longest))
        return Finding(p_value, self.null.effect(distance, samples))

    @cached_property
    def _whitening(self) -> Floats:
        """It is stored in single precision, which numpy would convert again for every product."""
        return self.whitening.astype(np.promote_types(self.whitening.dtype, self.centre.dtype))


def _cut(rows: Floats, longest: float) -> Floats:
    if math.isinf(longest):
        return rows
    lengths: Floats = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.maximum(lengths / longest, 1)


def combine(findings: Collection[Finding]) -> Finding:
    """The smallest p-value, with Šidák's correction, and the largest effect that is notable."""
    smallest = min(finding.p_value for finding in findings)
    p_value = -math.expm1(len(findings) * math.log1p(-smallest)) if smallest < 1 else 1.0
    notable = (finding.effect for finding in findings if finding.p_value < _NOTABLE)
    return Finding(p_value, max(notable, default=0.0))
