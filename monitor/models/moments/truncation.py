"""Moments of each sample's best low-rank approximation."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from monitor.domain.moments import Floats
from monitor.models.moments.kernels import sample_moments


def truncated_moments(x: Tensor, rank_ratio: float, centred: bool = False) -> tuple[Tensor, Tensor]:
    """Like `sample_moments`, keeping that share of each `channels × positions` matrix's rank."""
    full_rank = min(x.shape[1], math.prod(x.shape[2:]))
    rank = max(1, math.floor(rank_ratio * full_rank))
    if rank >= full_rank:
        return sample_moments(x, centred)
    # numpy, on the host: unlike torch it computes only half of a symmetric product.
    samples = x.flatten(2).to("cpu", torch.promote_types(x.dtype, torch.float32)).numpy()
    # A sample to a core, since one eigendecomposition hardly gains from several.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        moments = np.array([*pool.map(lambda each: _truncate(each.astype(float), rank), samples)])
    mean, var = torch.from_numpy(moments).to(x.device).unbind(dim=1)
    return mean, var


def _truncate(matrix: Floats, rank: int) -> tuple[Floats, Floats]:
    """Work from the smaller Gram matrix, and never build the reconstruction.

    A Gram matrix squares the condition number, so nothing less than float64 will do.
    """
    channels, positions = matrix.shape
    wide = channels <= positions
    with np.errstate(all="ignore"):
        gram = matrix @ matrix.T if wide else matrix.T @ matrix
    if not np.isfinite(gram.diagonal()).all():  # eigh would raise, or hide it
        return np.full(channels, np.nan), np.full(channels, np.nan)
    energy, basis = np.linalg.eigh(gram)
    energy, basis = energy[-rank:], basis[:, -rank:]
    if wide:
        mean = basis @ (matrix.mean(axis=1) @ basis)
        squares = basis**2 @ energy
    else:
        loadings = matrix @ basis
        mean = loadings @ basis.mean(axis=0)
        squares = np.einsum("ck,ck->c", loadings, loadings)
    return mean, np.maximum(squares / positions - mean**2, 0)
