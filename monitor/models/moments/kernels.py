"""The mean and biased variance of each channel of a layer's input, `(samples, channels, ...)`.

These run on every activation of a network, so they work in float32 on pieces that fit the cache.
Float32 goes wrong in two ways, which each kernel avoids: a long running sum drifts, and
`E[x²] − E[x]²` cancels when the mean is far from zero. None of them waits for a GPU.
"""

import math

import torch
from torch import Tensor

_CACHED_VALUES = 1 << 18  # for each thread
_SHORTEST_SUM, _LONGEST_SUM = 16, 512
_WORTH_A_CALL = 1 << 16  # values
_LONGEST_NORM = 1 << 16


def sample_moments(x: Tensor, centred: bool = False) -> tuple[Tensor, Tensor]:
    """Return two float64 tensors of shape `(samples, channels)`.

    `centred` promises that channel means are within a few deviations of zero.
    """
    x = _flatten_positions(x)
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
    step = _fitting(channels * positions) if x.is_cpu else samples
    sums, squares = [], []
    for piece, pivot in zip(x.split(step), pivots.split(step), strict=True):
        offsets = piece - pivot
        sums.append(offsets.sum(dim=2))
        squares.append(offsets.square_().sum(dim=2))
    offset, var = _from_sums(torch.cat(sums), torch.cat(squares), positions)
    return offset.add_(pivots[:, :, 0]), var


def masked_moments(x: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Like `sample_moments`, of the `real` values of `(samples, channels, positions)` alone."""
    count = real.sum(dim=2, keepdim=True).clamp_(min=1)
    # `where` and not a product, since a network may leave NaN at padding.
    x = x.to(torch.promote_types(x.dtype, torch.float32)).where(real, 0)
    mean = x.sum(dim=2, keepdim=True) / count
    var = x.sub_(mean).mul_(real).square_().sum(dim=2, keepdim=True) / count
    return mean[:, :, 0].double(), var[:, :, 0].double()


def served_moments(x: Tensor, centred: bool) -> tuple[Tensor, Tensor]:
    """Like `sample_moments`, for a network whose memory layout is its server's to choose."""
    x = _flatten_positions(x)
    is_plain = x.is_cpu and x.dtype == torch.float32 and not _suits_batch_norm(x)
    if centred and is_plain and 1 < x.shape[2] <= _LONGEST_NORM:
        return _channels_first_moments(x)
    return sample_moments(x, centred)


def merge_groups(mean: Tensor, var: Tensor) -> tuple[Tensor, Tensor]:
    """From `(rows, groups, channels)` of equal groups to `(rows, channels)`, in float64."""
    mean = mean.double()
    merged = mean.mean(dim=1)
    return merged, (mean - merged[:, None]).square_().add_(var).mean(dim=1)


def _suits_batch_norm(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in (torch.float32, torch.bfloat16) and x.mT.is_contiguous()


def _column_moments(slices: Tensor) -> tuple[Tensor, Tensor]:
    """Those of each `(depth, width)` slice's columns, by BatchNorm's own two-pass kernel."""
    # Without float32 running buffers, bfloat16 input would give bfloat16 moments.
    buffers = torch.zeros(2, slices.shape[2], dtype=torch.float32)
    pairs = [torch.batch_norm_update_stats(each, buffers[0], buffers[1], 0.0) for each in slices]
    mean, var = (torch.stack(parts) for parts in zip(*pairs, strict=True))
    return mean, var


def _channels_first_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    _, channels, positions = x.shape
    sums, norms = [], []
    for piece in x.split(_fitting(channels * positions)):
        sums.append(piece.sum(dim=2))
        norms.append(torch.linalg.vector_norm(piece, dim=2))
    return _from_sums(torch.cat(sums), torch.cat(norms).square_(), positions)


def _from_sums(sums: Tensor, squares: Tensor, count: int) -> tuple[Tensor, Tensor]:
    mean = sums.double().div_(count)
    return mean, squares.double().div_(count).addcmul_(mean, mean, value=-1).clamp_(min=0)


def _fitting(values: int) -> int:
    """How many pieces of this size fit the cache, or 1 if none does."""
    return max(1, _CACHED_VALUES * torch.get_num_threads() // values)


def _flatten_positions(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _largest_divisor(number: int, limit: int) -> int:
    return next(each for each in range(min(number, limit), 0, -1) if number % each == 0)
