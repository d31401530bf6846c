"""Statistics of rows that each belong to a class."""

import numpy as np

from monitor.domain.moments import Floats, Integers

TYPICAL_WINDOW = 512
"""The window size for which a skewed mix is weighed against sampling noise."""

_SKEW = 0.2
FEW_SAMPLES = 30
_MOST_GROWTH = 10  # of the share that such classes have together


def concentration(shares: Floats) -> float:
    """The weight of a Dirichlet around `shares`: Dirichlet(0.2) itself, if they are equal.

    >>> concentration(np.full(8, 1 / 8))
    1.6
    """
    return _SKEW / float(shares @ shares)


def skewed_mixes(sizes: Integers, count: int, rng: np.random.Generator) -> Floats:
    """Draw mixes for classes with these numbers of samples, none of them 0.

    Classes of few samples rise and fall as one, up to a bound, and share out their part among
    themselves. That is the same Dirichlet if all sizes are equal. If not, as when an ImageNet model
    labels a camera's frames, it keeps one stray sample from standing for a whole window.
    """
    few = sizes < FEW_SAMPLES
    weights = concentration(sizes / sizes.sum()) * sizes / sizes.sum()
    mixes = rng.dirichlet(weights, count)
    if few.any():
        shares = sizes[few] / sizes[few].sum()
        within = rng.dirichlet(_SKEW * len(shares) * shares, count)
        drawn = mixes[:, few].sum(axis=1, keepdims=True)
        part = np.minimum(drawn, _MOST_GROWTH * sizes[few].sum() / sizes.sum())
        mixes[:, few] = part * within
        mixes += (drawn - part) * sizes / sizes.sum()
    return mixes


def class_means(values: Floats, classes: Integers, count: int) -> Floats:
    """The mean row of each class; 0 for a class without rows."""
    from scipy.sparse import csr_array

    weights = 1 / np.bincount(classes)[classes]
    places = (classes, np.arange(len(classes)))
    means: Floats = csr_array((weights, places), (count, len(classes))) @ values
    return means


def covariances(features: Floats, classes: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """The covariance of all rows, and that of their class means under these weights."""
    centred = features - features.mean(axis=0)
    means = class_means(centred, classes, len(weights)) * np.sqrt(weights)[:, None]
    return centred.T @ centred / len(centred), means.T @ means


def inverse_root(covariance: Floats, ridge: float) -> Floats:
    """The symmetric whitening, which keeps fits on different rows in the same coordinates."""
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = vectors / np.sqrt(values.clip(min=0) + ridge) @ vectors.T
    return root
