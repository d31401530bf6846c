"""Tests for a shift in the mean of some features, blind to the class mix.

The statistic is a Mahalanobis distance. Its covariance is that of a clean window's mean under a
skewed mix, so directions in which classes differ count for little, and directions in which clean
samples hardly vary count for much.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.drift.classes import covariances, inverse_root, skew_weight
from monitor.drift.null import Null, Resampler

_FOLDS = 5
_NOTABLE = 0.05


class View(NamedTuple):
    """The columns that one test reads. A small ridge makes it favour their quietest directions."""

    columns: Integers
    ridge: float


class Finding(NamedTuple):
    p_value: float
    effect: float


@dataclass(frozen=True, eq=False)
class ShiftTest:
    columns: Integers
    centre: Floats
    whitening: Floats
    null: Null

    @classmethod
    def fit(cls, features: Floats, view: View, resampler: Resampler) -> "ShiftTest":
        """`features` are a row per sample, each column of about unit variance."""
        features, classes = features[:, view.columns], resampler.classes
        width, weight = features.shape[1], skew_weight(np.bincount(classes) / len(classes))
        ridge = view.ridge + 0.1 * width * resampler.scenes.frames / len(features)

        def whitening(rows: Floats, labels: Integers) -> Floats:
            total, between = covariances(rows, labels)
            return inverse_root(total + weight * between, ridge)

        # A whitening flatters the samples it was fitted on, so the null comes from others.
        residuals = np.empty_like(features)
        folds = resampler.scenes.folds(_FOLDS)
        for fold in np.unique(folds):
            held, seen = folds == fold, features[folds != fold]
            residuals[held] = (features[held] - seen.mean(axis=0)) @ whitening(seen, classes[~held])
        return cls(
            view.columns,
            features.mean(axis=0),
            whitening(features, classes).astype(np.float32),
            resampler.null(residuals, class_spread=min(classes.max(), width) / weight),
        )

    def judge(self, mean: Floats, samples: int) -> Finding:
        distance = math.hypot(*(mean[self.columns] - self.centre) @ self.whitening)
        distance = min(distance, 1e100)  # its square must stay finite
        return Finding(self.null.p_value(distance, samples), self.null.effect(distance, samples))


def judge(tests: Collection[ShiftTest], mean: Floats, samples: int) -> Finding:
    """The smallest p-value, with Šidák's correction, and the largest effect that is notable."""
    findings = [test.judge(mean, samples) for test in tests]
    smallest = min(finding.p_value for finding in findings)
    p_value = -math.expm1(len(tests) * math.log1p(-smallest)) if smallest < 1 else 1.0
    notable = (finding.effect for finding in findings if finding.p_value < _NOTABLE)
    return Finding(p_value, max(notable, default=0.0))
