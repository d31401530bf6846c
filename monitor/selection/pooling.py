"""Pooling the parts of a stream's traffic, and the windows of an episode.

Healthy and shifted segments are scored apart, since the moments of their mixture fit no model.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from monitor.domain.decisions import Candidate
from monitor.domain.signals import Signal
from monitor.domain.windows import Window
from monitor.selection.accuracy import Estimate, Gain
from monitor.selection.choice import KNOWN_GOOD_P_VALUE, AccuracyEvidence

_SAME_SHIFT = 1.5  # the factor within which the drift of one episode's windows lies


def episode(newest_first: Sequence[Window]) -> list[Window]:
    """The unbroken run of windows that are as clean as the newest, or shifted about as far."""

    def continues(window: Window) -> bool:
        newest = newest_first[0]
        if window.origin != newest.origin or _is_clean(window) != _is_clean(newest):
            return False
        ours, theirs = window.scores.drift or 0.0, newest.scores.drift or 0.0
        return _is_clean(newest) or max(ours, theirs) <= _SAME_SHIFT * min(ours, theirs)

    return list(takewhile(continues, newest_first))


def pool_candidate(parts: Sequence[Candidate], shares: Sequence[float]) -> Candidate:
    """A model must be eligible in every part, and looks known-good only if it does in each."""
    p_values = [part.p_value for part in parts if part.p_value is not None]
    return replace(
        parts[0],
        drift=_geometric_mean([part.drift for part in parts], shares),
        adjusted_drift=_geometric_mean([part.adjusted_drift for part in parts], shares),
        p_value=min(p_values, default=None),
        excluded=next((part.excluded for part in parts if part.excluded), None),
    )


def pool_evidence(parts: Sequence[AccuracyEvidence], shares: Sequence[float]) -> AccuracyEvidence:
    everywhere = [name for name in parts[0].gains if all(name in part.gains for part in parts)]
    return replace(
        parts[0],
        active=Estimate(*np.dot(shares, [part.active for part in parts]).tolist()),
        usual=_mean([part.usual for part in parts], shares),
        gains={name: _gain([part.gains[name] for part in parts], shares) for name in everywhere},
        exposures={
            name: float(np.dot(shares, [part.exposures.get(name, 0.0) for part in parts]))
            for name in everywhere
        },
        suspects=frozenset().union(*(part.suspects for part in parts)),
    )


def _is_clean(window: Window) -> bool:
    return (window.scores.value(Signal.P_VALUE) or 0.0) > KNOWN_GOOD_P_VALUE


def _gain(parts: Sequence[Gain], shares: Sequence[float]) -> Gain:
    """The parts are separate samples, so their errors add in quadrature."""
    error = math.hypot(*(share * part.error for share, part in zip(shares, parts, strict=True)))
    return Gain(*np.dot(shares, parts).tolist())._replace(error=error)


def _mean(values: Sequence[float | None], shares: Sequence[float]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.dot(shares, known)) if len(known) == len(values) else None


def _geometric_mean(drifts: Sequence[float | None], shares: Sequence[float]) -> float | None:
    """Drift has no upper bound and accuracy has, so drifts are compared by their ratios."""
    known = [drift for drift in drifts if drift is not None]
    return float(np.prod(np.power(known, shares))) if len(known) == len(drifts) else None
