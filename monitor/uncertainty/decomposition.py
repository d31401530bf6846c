"""Splitting the spread of several predictions into what more data would remove and what not.

The predictions may be dropout passes, ensemble members or draws from a Gaussian process. The split
is the law of total variance, as in Kendall and Gal (2017).
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Uncertainty(NamedTuple):
    """The pooled prediction, and its uncertainty. Higher means less sure."""

    mean: Tensor
    epistemic: Tensor
    aleatoric: Tensor
    disagreement: Tensor  # mean KL divergence from each prediction to the pooled one, in nats

    @property
    def variance(self) -> Tensor:
        return self.epistemic + self.aleatoric


def entropy(probs: Tensor, dim: int = 1) -> Tensor:
    """Entropy in nats over the classes on `dim`.

    >>> round(entropy(torch.tensor([[0.5, 0.5, 0.0]])).item(), 4)
    0.6931
    """
    return -torch.xlogy(probs, probs).sum(dim)


def decompose_classes(probs: Tensor) -> Uncertainty:
    """Pool probabilities of shape `(predictions, samples, classes, ...)`.

    Epistemic is the variance of `p`, aleatoric the mean of `p(1 − p)`, both summed over classes.

    >>> split = decompose_classes(torch.tensor([[[1.0, 0.0]], [[0.0, 1.0]]]))
    >>> split.epistemic.item(), split.aleatoric.item()
    (0.5, 0.0)
    """
    mean = probs.mean(0)
    return Uncertainty(
        mean,
        epistemic=(probs - mean).square().mean(0).sum(1),
        aleatoric=(probs * (1 - probs)).mean(0).sum(1),
        disagreement=(entropy(mean) - entropy(probs, dim=2).mean(0)).clamp(min=0),
    )


def decompose_regression(means: Tensor, variances: Tensor) -> Uncertainty:
    """Pool Gaussians of shape `(predictions, samples, ...)` into one with the mixture's moments.

    Epistemic is the variance of the means, aleatoric the mean of the variances.

    >>> split = decompose_regression(torch.tensor([[1.0], [5.0]]), torch.tensor([[1.0], [2.0]]))
    >>> split.mean.item(), split.epistemic.item(), split.aleatoric.item()
    (3.0, 4.0, 1.5)
    """
    mean, aleatoric = means.mean(0), variances.mean(0)
    epistemic = (means - mean).square().mean(0)
    tiny = torch.finfo(variances.dtype).tiny  # a variance may underflow to zero
    pooled, each = (epistemic + aleatoric).clamp(min=tiny), variances.clamp(min=tiny)
    disagreement = (pooled.log() - each.log().mean(0)).clamp(min=0) / 2
    return Uncertainty(mean, epistemic, aleatoric, disagreement)
