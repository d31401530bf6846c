"""Moments of each sample's best low-rank approximation."""

import math

import torch
from torch import Tensor

from monitor.models.kernels import sample_moments


def truncated_moments(x: Tensor, rank_ratio: float) -> tuple[Tensor, Tensor]:
    """Like `sample_moments`, keeping that share of each `channels × positions` matrix's rank."""
    full_rank = min(x.shape[1], math.prod(x.shape[2:]))
    rank = max(1, math.floor(rank_ratio * full_rank))
    if rank >= full_rank:
        return sample_moments(x)
    means, variances = zip(*(_truncate(sample.flatten(1), rank) for sample in x), strict=True)
    return torch.stack(means), torch.stack(variances)


def _truncate(matrix: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Work from the smaller Gram matrix, and never build the reconstruction.

    A Gram matrix squares the condition number, so nothing less than float64 will do.
    """
    matrix = matrix.double()
    channels, positions = matrix.shape
    wide = channels <= positions
    gram = matrix @ matrix.T if wide else matrix.T @ matrix
    # eigh may raise on NaN or swallow it. This is 0, or NaN to carry the fault into the result.
    fault = gram.trace() * 0
    energy, basis = torch.linalg.eigh(gram.nan_to_num(0, 0, 0))
    energy, basis = energy[-rank:], basis[:, -rank:]
    if wide:
        mean = basis @ (matrix.mean(dim=1) @ basis)
        squares = basis.square() @ energy
    else:
        loadings = matrix @ basis
        mean = loadings @ basis.mean(dim=0)
        squares = loadings.square().sum(dim=1)
    return mean + fault, (squares / positions - mean.square()).clamp(min=0)
