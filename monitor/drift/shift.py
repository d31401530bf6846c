"""A test for a shift in the mean of some features, blind to the class mix.

The statistic is a Mahalanobis distance. Its covariance is that of a clean window's mean under a
skewed mix, so directions in which classes differ count for little, and directions in which clean
samples hardly vary count for much.
"""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.drift.null import Null, Resampler, class_means, concentration
from monitor.drift.scenes import Scenes

_FOLDS = 5
_TYPICAL_WINDOW = 512
_RIDGE = 0.01  # keeps rounding and other trivia from becoming the most telling direction


@dataclass(frozen=True, eq=False)
class ShiftTest:
    centre: Floats
    whitening: Floats
    null: Null

    @classmethod
    def fit(cls, features: Floats, classes: Integers, scenes: Scenes) -> "ShiftTest":
        """`features` are a row per sample, each column of about unit variance."""
        # A whitening flatters the samples it was fitted on, so the null comes from others.
        residuals = np.empty_like(features)
        folds = scenes.folds(_FOLDS)
        for fold in np.unique(folds):
            held = folds == fold
            seen = features[~held]
            residuals[held] = (features[held] - seen.mean(axis=0)) @ _whitening(
                seen, classes[~held], scenes.frames
            )
        return cls(
            features.mean(axis=0),
            _whitening(features, classes, scenes.frames).astype(np.float32),
            Resampler(classes, scenes).null(residuals),
        )

    def distance(self, mean: Floats) -> float:
        """How far a window's mean lies from the reference's, in deviations of single samples."""
        return float(np.linalg.norm((mean - self.centre) @ self.whitening))


def covariances(features: Floats, classes: Integers) -> tuple[Floats, Floats]:
    """The covariance of all rows, and that of their class means."""
    centred = features - features.mean(axis=0)
    shares = np.bincount(classes) / len(classes)
    means = class_means(centred, classes, len(shares)) * np.sqrt(shares)[:, None]
    return centred.T @ centred / len(centred), means.T @ means


def inverse_root(covariance: Floats, independent_samples: float) -> Floats:
    """A symmetric whitening, with more ridge the fewer samples back the covariance."""
    values, vectors = np.linalg.eigh(covariance)
    ridge = _RIDGE + 0.1 * len(values) / independent_samples
    root: Floats = vectors / np.sqrt(values.clip(min=0) + ridge) @ vectors.T
    return root


def _whitening(features: Floats, classes: Integers, frames: float) -> Floats:
    total, between = covariances(features, classes)
    skew = _TYPICAL_WINDOW / (1 + concentration(np.bincount(classes) / len(classes)))
    return inverse_root(total + skew * between, len(features) / frames)
