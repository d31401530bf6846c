"""Drift scores from standardised moments. Higher means more shift.

The method is model drift estimation (Lee et al., arXiv 2107.00191).
"""

import math

import numpy as np

from monitor.domain.moments import Floats, Moments
from monitor.domain.signals import Metric, Scores

MAX_COSINE = 0.5
"""No channel scores more under the cosine metric."""


def channel_scores(mean: Floats, var: Floats, metric: Metric) -> Floats:
    """How far `N(mean, var)` is from `N(0, 1)`, for each channel.

    >>> channel_scores(np.array([3.0]), np.array([16.0]), Metric.WASSERSTEIN)
    array([18.])
    >>> channel_scores(np.array([3.0]), np.array([16.0]), Metric.COSINE)
    array([0.1])
    """
    std: Floats = np.sqrt(var)
    if metric is Metric.WASSERSTEIN:
        return mean**2 + (std - 1) ** 2
    # (1 − std / norm) / 2, rearranged so that a small mean does not cancel away.
    norm: Floats = np.hypot(std, mean)
    return mean**2 / (2 * norm * (norm + std))


def score(moments: Moments, metric: Metric) -> Scores:
    """Score each layer that fired, and take the weighted mean over them."""
    with np.errstate(all="ignore"):
        per_layer = moments.layout.per_layer(channel_scores(moments.mean, moments.var, metric))
    layers = zip(moments.layout.layers, per_layer.tolist(), moments.count.tolist(), strict=True)
    fired = [(layer, value) for layer, value, count in layers if count > 0]
    drift = sum(layer.weight * value for layer, value in fired) / len(fired) if fired else math.nan
    return Scores(known(drift), {layer.name: known(value) for layer, value in fired})


def known(value: float) -> float | None:
    """NaN and infinity are unknown, which is neither healthy nor a breach."""
    return value if math.isfinite(value) else None
