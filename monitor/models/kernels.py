"""The mean and biased variance of each channel of a layer's input, `(samples, channels, ...)`."""

import torch
from torch import Tensor


def sample_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return two `(samples, channels)` tensors."""
    var, mean = torch.var_mean(x.reshape(*x.shape[:2], -1).double(), dim=2, correction=0)
    return mean, var
