"""Signatures: a few numbers that say which way a window's moments moved, and how far.

A drift score says only how far, so it cannot tell a dark camera from a foggy one.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats, Integers, Moments
from monitor.domain.windows import Arrival

_SIZE = 64
_STORED = np.dtype("<f4")

_SAME_SHIFT = 0.3
"""Beyond noise, signatures of one shift may be this share of their length apart."""


class ShiftSignature(NamedTuple):
    values: Floats
    samples: float


def signature_of(moments: Moments, usual: Moments | None = None) -> bytes:
    """A random projection, which keeps distances. `usual` is clean data, if it is known."""
    values = _projected(moments) - (0 if usual is None else _projected(usual))
    return np.nan_to_num(values, posinf=0, neginf=0).clip(-1e9, 1e9).astype(_STORED).tobytes()


def pooled(windows: Sequence[Arrival]) -> ShiftSignature:
    """The mean of stored signatures, by their samples. A window without one counts as clean."""
    rows = [
        np.frombuffer(w.signature, _STORED) if w.signature else np.zeros(_SIZE) for w in windows
    ]
    samples = [window.samples for window in windows]
    return ShiftSignature(np.average(rows, axis=0, weights=samples), sum(samples))


def distances(values: Floats, samples: Floats, centre: Floats) -> Floats:
    """From each row to the centre, in units such that the same shift is within 1.

    Standardised moments of `n` samples have a noise of at most `1 / sqrt(n)`.
    """
    length = np.maximum(np.linalg.norm(values, axis=-1), np.linalg.norm(centre))
    allowed = np.hypot(_SAME_SHIFT * length, 1 / np.sqrt(samples))
    found: Floats = np.linalg.norm(values - centre, axis=-1) / allowed
    return found


def _projected(moments: Moments) -> Floats:
    """Early layers weigh most, as deep ones tell more of the class mix than of the shift."""
    layout = moments.layout
    shares = (moments.count > 0) / np.arange(1, len(layout.layers) + 1) ** 2
    weights = np.sqrt(layout.per_channel(shares / (shares.sum() or 1) / layout.widths))
    with np.errstate(all="ignore"):
        moved = np.concatenate([weights * moments.mean, weights * (np.sqrt(moments.var) - 1)])
    places, signs = _projection(len(moved))
    return np.bincount(places, signs * moved, _SIZE).astype(np.float64)


@lru_cache(maxsize=64)
def _projection(size: int) -> tuple[Integers, Floats]:
    """Replicas must agree on it, and only the legacy generator is frozen across NumPy versions."""
    draws = np.random.RandomState(0).randint(2 * _SIZE, size=size).astype(np.int64)
    return draws // 2, draws % 2 * 2.0 - 1
