"""What models would do on a stream's whole traffic, from what they do on each part of it.

Healthy and shifted segments are scored apart, since the moments of their mixture fit no model.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.domain.decisions import Candidate
from monitor.selection.accuracy import Estimate, Gain
from monitor.selection.choice import AccuracyEvidence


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
    )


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
