"""Statistics of rows that each belong to a class."""

import numpy as np

from monitor.domain.moments import Floats, Integers

_SKEW = 0.2
_TYPICAL_WINDOW = 512


def concentration(shares: Floats) -> float:
    """The weight of a Dirichlet around `shares`: Dirichlet(0.2) itself, if they are equal.

    >>> concentration(np.full(8, 1 / 8))
    1.6
    """
    return _SKEW / float(shares @ shares)


def skew_weight(shares: Floats) -> float:
    """How much more a skewed mix moves a typical window along a class direction than chance."""
    return _TYPICAL_WINDOW / (1 + concentration(shares))


def class_means(values: Floats, classes: Integers, count: int) -> Floats:
    """The mean row of each class; 0 for a class without rows."""
    from scipy.sparse import csr_array

    weights = 1 / np.bincount(classes)[classes]
    places = (classes, np.arange(len(classes)))
    means: Floats = csr_array((weights, places), (count, len(classes))) @ values
    return means


def covariances(features: Floats, classes: Integers) -> tuple[Floats, Floats]:
    """The covariance of all rows, and that of their class means."""
    centred = features - features.mean(axis=0)
    shares = np.bincount(classes) / len(classes)
    means = class_means(centred, classes, len(shares)) * np.sqrt(shares)[:, None]
    return centred.T @ centred / len(centred), means.T @ means


def inverse_root(covariance: Floats, ridge: float) -> Floats:
    """The symmetric whitening, which keeps fits on different rows in the same coordinates."""
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = vectors / np.sqrt(values.clip(min=0) + ridge) @ vectors.T
    return root
