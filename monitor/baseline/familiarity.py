"""How near some inputs lie to a model's own data, and how much of the gap is only class mix."""

import math
from dataclasses import dataclass

import numpy as np

from monitor.baseline.baseline import Baseline
from monitor.domain.moments import Floats, Layout, Moments
from monitor.domain.signals import Metric
from monitor.drift.scores import channel_scores


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Measured the same way whatever the stream's metric and layer weights."""

    layout: Layout
    distance: float  # in standard deviations
    mix: Floats | None = None  # the class mix that best explains the moments
    trust: float = 0.0  # in that mix, from 0 to 1


def familiarity(moments: Moments, baseline: Baseline | None) -> Familiarity | None:
    """None if the moments are not finite."""
    raw = _drift(moments, 0.0, 1.0)
    if not math.isfinite(raw):
        return None
    if baseline is None or baseline.mix is None:
        return Familiarity(moments.layout, math.sqrt(raw))
    mix = baseline.fit_mix(moments)
    usual, fitted = (baseline.anchor(baseline.expected(each)) for each in (baseline.mix, mix))
    adjusted = _drift(moments, fitted.mean, fitted.var)
    explained = 1 - adjusted / max(_drift(moments, usual.mean, usual.var), np.finfo(float).tiny)
    # A shift misleads the fit, but then leaves most of the drift unexplained.
    trust = float(np.interp(explained, [0.5, 0.8], [0, 1]))
    # A specialist may have been calibrated on other data than it was trained on.
    return Familiarity(moments.layout, math.sqrt(min(raw, adjusted)), mix, trust)


def _drift(moments: Moments, mean: Floats | float, var: Floats | float) -> float:
    with np.errstate(all="ignore"):
        gap = (moments.mean - mean) / np.sqrt(var)
        scores = channel_scores(gap, moments.var / var, Metric.WASSERSTEIN)
        return float(moments.layout.per_layer(scores)[moments.count > 0].mean())
