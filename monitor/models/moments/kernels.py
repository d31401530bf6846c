"""The mean and biased variance of each channel of a layer's input, `(samples, channels, ...)`.

These run on every activation of a network, so they work in float32 on pieces that fit the cache.
Float32 goes wrong in two ways, which each kernel avoids: a long running sum drifts, and
`E[x²] − E[x]²` cancels when the mean is far from zero. None of them waits for a GPU.
"""

import math

import numpy as np
import torch
from torch import Tensor

_CACHED_VALUES = 1 << 18  # for each thread
_SHORTEST_SUM, _LONGEST_SUM = 16, 512
_FOLD = 128
_WORTH_A_CALL = 1 << 16  # values
_LONGEST_NORM = 1 << 16


def sample_moments(x: Tensor, centred: bool = False) -> tuple[Tensor, Tensor]:
    """Return two tensors of shape `(samples, channels)`: float64, or on a GPU float32.

    `centred` promises that channel means are within a few deviations of zero.
    """
    x = _flatten_positions(x)
    if not x.is_cpu:  # one kernel, since launching takes a GPU longer than a small layer does
        var, mean = torch.var_mean(x if x.itemsize >= 4 else x.float(), dim=2, correction=0)
        return mean, var
    samples, channels, positions = x.shape
    if positions == 1:
        mean = x[:, :, 0].to(torch.float64, copy=True)
        return mean, torch.zeros_like(mean)
    if centred and _suits_batch_norm(x) and channels * positions >= _WORTH_A_CALL:
        depth = _largest_divisor(positions, _LONGEST_SUM)
        if depth >= _SHORTEST_SUM:
            groups = _column_moments(x.mT.view(samples, depth, -1))
            return merge_groups(*(each.view(samples, -1, channels) for each in groups))
    # Any one of a channel's values is near enough to its mean to prevent cancellation.
    pivots = x[:, :, positions // 3, None].to(torch.promote_types(x.dtype, torch.float32))
    step = _fitting(channels * positions)
    sums, squares = [], []
    for piece, pivot in zip(x.split(step), pivots.split(step), strict=True):
        offsets = piece - pivot
        sums.append(offsets.sum(dim=2))
        squares.append(offsets.square_().sum(dim=2))
    offset, var = from_sums(torch.cat(sums), torch.cat(squares), positions)
    return offset.add_(pivots[:, :, 0]), var


def masked_moments(x: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Like `sample_moments`, of the `real` values of `(samples, channels, positions)` alone."""
    count = real.sum(dim=2, keepdim=True).clamp_(min=1)
    # `where` and not a product, since a network may leave NaN at padding.
    x = x.to(torch.promote_types(x.dtype, torch.float32)).where(real, 0)
    mean = x.sum(dim=2, keepdim=True) / count
    var = x.sub_(mean).mul_(real).square_().sum(dim=2, keepdim=True) / count
    return mean[:, :, 0].double(), var[:, :, 0].double()


def plain_sums(x: Tensor) -> tuple[Tensor, Tensor] | None:
    """Each sample's sums and sums of squares, of channels whose means are near zero.

    They take the fewest operations, which is what a small batch pays for. None where
    `sample_moments` is quicker or more precise.
    """
    rows, channels, *sides = x.shape
    positions, axes = math.prod(sides), tuple(range(2, x.ndim))
    if not (x.is_cpu and x.dtype == torch.float32 and 1 < positions <= _LONGEST_NORM):
        return None
    step = _fitting(channels * positions)
    if x.stride(1) == 1:  # channels last, across which a norm is not vectorised
        if rows > step:
            return None
        # `einsum` makes no copy of the squares, and folding keeps its running sums short.
        folded = x.movedim(1, -1).numpy().reshape(rows, _largest_divisor(positions, _FOLD), -1)
        squares = np.einsum("rdw,rdw->rw", folded, folded).reshape(rows, -1, channels)
        return x.sum(axes), torch.from_numpy(squares).sum(dim=1)
    if rows <= step:
        return x.sum(axes), torch.linalg.vector_norm(x, dim=axes).square_()
    pairs = [(each.sum(axes), torch.linalg.vector_norm(each, dim=axes)) for each in x.split(step)]
    sums, norms = (torch.cat(parts) for parts in zip(*pairs, strict=True))
    return sums, norms.square_()


def from_sums(sums: Tensor, squares: Tensor, count: int | Tensor) -> tuple[Tensor, Tensor]:
    mean = sums.double().div_(count)
    return mean, squares.double().div_(count).addcmul_(mean, mean, value=-1).clamp_(min=0)


def merge_groups(mean: Tensor, var: Tensor) -> tuple[Tensor, Tensor]:
    """From `(rows, groups, channels)` of equal groups to `(rows, channels)`, in float64."""
    mean = mean.double()
    merged = mean.mean(dim=1)
    return merged, (mean - merged[:, None]).square_().add_(var).mean(dim=1)


def _suits_batch_norm(x: Tensor) -> bool:
    return x.dtype in (torch.float32, torch.bfloat16) and x.mT.is_contiguous()


def _column_moments(slices: Tensor) -> tuple[Tensor, Tensor]:
    """Those of each `(depth, width)` slice's columns, by BatchNorm's own two-pass kernel."""
    # Without float32 running buffers, bfloat16 input would give bfloat16 moments.
    buffers = torch.zeros(2, slices.shape[2], dtype=torch.float32)
    pairs = [torch.batch_norm_update_stats(each, buffers[0], buffers[1], 0.0) for each in slices]
    mean, var = (torch.stack(parts) for parts in zip(*pairs, strict=True))
    return mean, var


def _fitting(values: int) -> int:
    """How many pieces of this size fit the cache, or 1 if none does."""
    return max(1, _CACHED_VALUES * torch.get_num_threads() // values)


def _flatten_positions(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _largest_divisor(number: int, limit: int) -> int:
    return next(each for each in range(min(number, limit), 0, -1) if number % each == 0)
