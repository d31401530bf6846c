"""Undoing a shift: each scored layer's input is moved onto the moments that were expected."""

import math

import torch
from torch import Tensor

from monitor.domain.moments import Moments
from monitor.models.layers import Tap
from monitor.models.readings import Standardiser
from monitor.models.truncation import truncated_moments

Sums = dict[str, tuple[int, Tensor, Tensor]]


class Realigner:
    """An observer that shifts and scales each channel by the moments of all it has seen.

    A window that fits one pass is aligned exactly. A larger one comes in interleaved parts, each
    aligned by itself and the parts before it, so that memory does not grow with the window.
    """

    def __init__(self, units: Standardiser, expected: Moments, rank_ratio: float) -> None:
        self._units = units
        self._expected = expected
        self._rank_ratio = rank_ratio
        self.sums: Sums = {}  # per layer: values per channel, their sum and their sum of squares

    def __call__(self, tap: Tap, x: Tensor) -> Tensor | None:
        units = self._units
        index = units.index.get(tap.name)
        if index is None or not self._expected.count[index] or not x.numel():
            return None
        mean, var = self._pool(tap.name, x)
        columns = units.columns(tap.name)
        spread = units.spread[columns]
        wanted_mean = mean.new_tensor(units.centre[columns] + spread * self._expected.mean[columns])
        wanted_var = var.new_tensor(spread**2 * self._expected.var[columns])
        scale = (wanted_var / (var + tap.eps)).sqrt()
        per_channel = (-1, *[1] * (x.ndim - 2))
        shift = (wanted_mean - scale * mean).float().view(per_channel)
        return torch.addcmul(shift, x, scale.float().view(per_channel))

    def _pool(self, layer: str, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, var = (part.double() for part in truncated_moments(x, self._rank_ratio))
        positions = math.prod(x.shape[2:])
        count, total, squares = self.sums.get(layer, (0, 0.0, 0.0))
        count += positions * len(x)
        new_total = positions * mean.sum(dim=0) + total
        new_squares = positions * (var + mean.square()).sum(dim=0) + squares
        self.sums[layer] = count, new_total, new_squares
        pooled = new_total / count
        return pooled, (new_squares / count - pooled.square()).clamp(min=0)
