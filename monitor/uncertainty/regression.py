"""Heads and a loss for regression that predicts its own noise."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn


class MeanVariance(NamedTuple):
    """A Gaussian for each target. The manifest calls this `outputs: mean_variance`."""

    mean: Tensor
    variance: Tensor


class HomoscedasticHead(nn.Module):
    """Predicts the mean, and learns one noise variance per target for all inputs."""

    def __init__(self, features: int, targets: int = 1) -> None:
        super().__init__()
        self.mean = nn.Linear(features, targets)
        self.log_variance = nn.Parameter(torch.zeros(targets))

    def forward(self, features: Tensor) -> MeanVariance:
        mean = self.mean(features)
        return MeanVariance(mean, self.log_variance.exp().expand_as(mean))


class HeteroscedasticHead(nn.Module):
    """Predicts the mean and the log variance of each input's noise."""

    def __init__(self, features: int, targets: int = 1, min_variance: float = 1e-6) -> None:
        super().__init__()
        self.mean = nn.Linear(features, targets)
        self.log_variance = nn.Linear(features, targets)
        self.min_variance = min_variance

    def forward(self, features: Tensor) -> MeanVariance:
        variance = self.log_variance(features).exp() + self.min_variance
        return MeanVariance(self.mean(features), variance)


def gaussian_nll(prediction: tuple[Tensor, Tensor], target: Tensor) -> Tensor:
    """The loss of both heads: the mean of `(y − μ)² / 2σ² + ½ log 2πσ²`, in nats.

    >>> round(gaussian_nll((torch.zeros(1), torch.ones(1)), torch.tensor([2.0])).item(), 4)
    2.9189
    """
    mean, variance = prediction
    # A target of shape (N,) would otherwise broadcast against (N, 1) into N² errors.
    error = target.reshape(mean.shape) - mean
    return (error.square() / variance + (2 * math.pi * variance).log()).mean() / 2
