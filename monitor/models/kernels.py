"""The mean and biased variance of each channel of a layer's input, `(samples, channels, ...)`.

These run on every activation of a network, so they work in float32 on pieces that fit the cache.
Float32 goes wrong in two ways, which each kernel avoids: a long running sum drifts, and
`E[x²] − E[x]²` cancels when the mean is far from zero. None of them waits for a GPU.
"""

import math

import torch
from torch import Tensor

_CACHED_VALUES = 1 << 18  # for each thread
_LONGEST_SUM = 512
_LONGEST_NORM = 1 << 16


def sample_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return two float64 tensors of shape `(samples, channels)`."""
    x = _flatten_positions(x)
    samples, channels, positions = x.shape
    if positions == 1:
        mean = x[:, :, 0].to(torch.float64, copy=True)
        return mean, torch.zeros_like(mean)
    # Any one of a channel's values is near enough to its mean to prevent cancellation.
    pivots = x[:, :, positions // 3, None].to(torch.promote_types(x.dtype, torch.float32))
    step = _fitting(channels * positions) if x.is_cpu else samples
    sums, squares = [], []
    for piece, pivot in zip(x.split(step), pivots.split(step), strict=True):
        centred = piece - pivot
        sums.append(centred.sum(dim=2))
        squares.append(centred.square_().sum(dim=2))
    offset, var = _from_sums(torch.cat(sums), torch.cat(squares), positions)
    return offset.add_(pivots[:, :, 0]), var


def group_moments(x: Tensor, centred: bool) -> tuple[Tensor, Tensor]:
    """Return `(groups, channels)` moments of equal groups of values, which may span samples.

    Cheaper than `sample_moments`, for a caller that pools them anyway. `centred` promises that
    channel means are within a few deviations of zero.
    """
    x = _flatten_positions(x)
    if x.is_cpu and x.shape[2] > 1 and x.dtype in (torch.float32, torch.bfloat16):
        if x.mT.is_contiguous():
            return _channels_last_moments(x.mT.flatten(0, 1))
        if centred and x.dtype == torch.float32 and x.shape[2] <= _LONGEST_NORM:
            return _channels_first_moments(x)
    return sample_moments(x)


def _channels_last_moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Fold `(values, channels)` into short, wide slices for BatchNorm's own two-pass kernel."""
    count, channels = values.shape
    depth = _largest_divisor(count, _LONGEST_SUM)
    if depth < 16:
        return sample_moments(values.T[None])
    width = channels * _largest_divisor(count // depth, _fitting(depth * channels))
    # Without float32 running buffers, bfloat16 input would give bfloat16 moments.
    buffers = torch.zeros(width, dtype=torch.float32), torch.zeros(width, dtype=torch.float32)
    slices = values.view(-1, depth, width)
    pairs = [torch.batch_norm_update_stats(each, *buffers, momentum=0.0) for each in slices]
    mean, var = (torch.cat(parts).view(-1, channels) for parts in zip(*pairs, strict=True))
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
