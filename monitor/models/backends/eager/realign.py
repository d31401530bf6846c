"""Undoing a shift: each scored layer's input is moved onto the moments that were expected."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Moments
from monitor.domain.records import Batch
from monitor.models.backends.eager.layers import Tap
from monitor.models.backends.eager.readings import Standardiser
from monitor.models.backends.eager.runner import Restart, restarting
from monitor.models.backends.eager.truncation import truncated_moments
from monitor.models.inputs.feeder import Feeder

PASS_VALUES = 5_000_000
"""Input values realigned in one pass: 33 images of 224 × 224, or 1,600 of 32 × 32."""

_ENOUGH_SAMPLES = 16


class Realigner:
    """An observer that shifts and scales each channel by the moments of all that it has seen.

    A window that fits one pass is aligned exactly. A larger one, or one of mixed shapes, comes in
    shuffled parts, each aligned by itself and the parts before it, so that memory stays bounded.
    """

    def __init__(self, units: Standardiser, expected: Moments, rank_ratio: float) -> None:
        self._units = units
        self._expected = expected
        self._rank_ratio = rank_ratio
        self._learning = True
        # Per layer: the values per channel, their sum and their sum of squares.
        self._sums: dict[str, tuple[int, Tensor, Tensor]] = {}

    def sweep(
        self, feeder: Feeder, batches: Sequence[Batch], run: Callable[[Tensor], Floats]
    ) -> Floats:
        """Return the rows that `run`, a pass observed by this object, gives for the samples."""
        order, batches = _shuffled(feeder, batches)
        rows: list[Floats] = []
        early: list[Tensor] = []
        seen = 0
        for x in feeder.passes(batches, PASS_VALUES):
            rows.append(restarting(partial(self._attempt, run), x))
            seen += len(x)
            if seen < min(_ENOUGH_SAMPLES, len(order)):
                early.append(x)
        # The first parts were aligned by too few samples to be trusted.
        self._learning = False
        rows[: len(early)] = [run(x) for x in early]
        return np.concatenate(rows)[np.argsort(order)]

    def _attempt(self, run: Callable[[Tensor], Floats], x: Tensor) -> Floats:
        before = dict(self._sums)
        try:
            return run(x)
        except Restart:
            self._sums = before
            raise

    def __call__(self, tap: Tap, x: Tensor) -> Tensor | None:
        units = self._units
        index = units.index.get(tap.name)
        if index is None or not self._expected.count[index] or not x.numel():
            return None
        if self._learning or tap.name not in self._sums:
            self._learn(tap.name, x)
        count, total, squares = self._sums[tap.name]
        mean = total / count
        var = (squares / count - mean.square()).clamp(min=0)
        columns = units.columns(tap.name)
        spread = units.spread[columns]
        wanted_mean = mean.new_tensor(units.centre[columns] + spread * self._expected.mean[columns])
        wanted_var = var.new_tensor(spread**2 * self._expected.var[columns])
        scale = (wanted_var / (var + tap.eps)).sqrt()
        per_channel = (-1, *[1] * (x.ndim - 2))
        shift = (wanted_mean - scale * mean).float().view(per_channel)
        return torch.addcmul(shift, x, scale.float().view(per_channel))

    def _learn(self, layer: str, x: Tensor) -> None:
        mean, var = truncated_moments(x, self._rank_ratio)
        positions = math.prod(x.shape[2:])
        count, total, squares = self._sums.get(layer, (0, 0.0, 0.0))
        self._sums[layer] = (
            count + positions * len(x),
            positions * mean.sum(dim=0) + total,
            positions * (var + mean.square()).sum(dim=0) + squares,
        )


def _shuffled(feeder: Feeder, batches: Sequence[Batch]) -> tuple[list[int], Sequence[Batch]]:
    """Reorder a window too large for one pass, so that each pass is a fair sample of it."""
    samples = sum(map(len, batches))
    if not samples:
        raise BadRecord(Cause.EMPTY, "there are no samples")
    first = next(batch for batch in batches if len(batch))
    if samples <= feeder.batch_size(first, PASS_VALUES):
        return list(range(samples)), batches
    singles = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
    order = np.random.default_rng(0).permutation(samples).tolist()
    return order, [singles[row] for row in order]
