"""Ordering a window's samples by how shifted they are."""

import numpy as np

from monitor.domain.moments import Floats

_ROUNDS = 4
_LEADING = 0.1  # the share of the samples that show the shift's direction
_LONGEST = 6.0  # deviations, of one property


def shift_scores(departures: Floats) -> Floats:
    """How far each row lies along the direction in which the window has moved.

    Rows are whitened, so that clean samples centre on 0. Their lengths would rank a clean oddity
    as high as a faulty frame. The direction comes from all rows at first and then from the leading
    ones, which sharpens it when few are shifted. No row counts towards its own.
    """
    rows = np.nan_to_num(departures, posinf=0, neginf=0)
    lengths = np.square(rows).sum(axis=1)
    leading = max(round(_LEADING * len(rows)), 4)
    if len(rows) <= leading:
        return np.asarray(np.sqrt(lengths))
    units = rows / np.sqrt(lengths + 1e-12)[:, None]
    chosen = np.ones(len(rows))
    for _ in range(_ROUNDS):
        directions = chosen @ units - chosen[:, None] * units
        norms = np.linalg.norm(directions, axis=1) + 1e-12
        scores: Floats = np.einsum("nd,nd->n", rows, directions) / norms
        chosen = np.zeros(len(rows))
        chosen[np.argsort(-scores)[:leading]] = 1
    return scores


def softened(deviations: Floats) -> Floats:
    """Keeps the order of large gaps, while no one property can outweigh all others."""
    return np.asarray(_LONGEST / 2 * np.arcsinh(2 * deviations / _LONGEST))
