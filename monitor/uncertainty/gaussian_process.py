"""The output layer of SNGP (Liu et al., 2020): a Gaussian process on random Fourier features."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

DRAWS = 32


class GaussianLogits(NamedTuple):
    """A Gaussian over each logit. The softmax of `logits` is its expected softmax."""

    logits: Tensor
    logit_mean: Tensor
    logit_variance: Tensor


class GaussianProcessHead(nn.Module):
    """Replaces a classifier's last linear layer.

    With `Φ = sqrt(2/D)·cos(Wh/length_scale + b)`, the logits have mean `Φᵀβ` and variance `ΦᵀΣΦ`.
    Training gives plain logits. Then `fit_covariance` sets `Σ`, and eval mode gives
    `GaussianLogits`. `W`, `b` and `Σ` are buffers, so the state dict holds the whole posterior.

    `amplitude` is the prior's standard deviation of a logit. The classes share one `Σ`, unless
    `per_class`, which multiplies its memory and its cost by their number.
    """

    projection: Tensor
    phase: Tensor
    covariance: Tensor
    fitted_samples: Tensor

    def __init__(
        self,
        features: int,
        classes: int,
        random_features: int = 1024,
        length_scale: float = 1.0,
        amplitude: float = 1.0,
        per_class: bool = False,
    ) -> None:
        super().__init__()
        self.scale = amplitude * math.sqrt(2 / random_features)
        self.beta = nn.Linear(random_features, classes, bias=False)
        prior = torch.eye(random_features).repeat(classes if per_class else 1, 1, 1)
        self.register_buffer("projection", torch.randn(random_features, features) / length_scale)
        self.register_buffer("phase", torch.rand(random_features) * 2 * math.pi)
        self.register_buffer("covariance", prior)
        self.register_buffer("fitted_samples", torch.tensor(0))

    def forward(self, features: Tensor) -> Tensor | GaussianLogits:
        # In bfloat16 the cosine's phase and the small variances near the data would be noise.
        with torch.autocast(features.device.type, enabled=False):
            phi = self.random_features(features)
            mean: Tensor = self.beta(phi)
            if self.training:
                return mean
            variance = ((phi @ self.covariance) * phi).sum(2).T.clamp(min=0).expand_as(mean)
            expected = draw_log_probs(mean, variance).logsumexp(0) - math.log(DRAWS)
            return GaussianLogits(expected.contiguous(), mean, variance)

    def random_features(self, features: Tensor) -> Tensor:
        angles = functional.linear(features.to(self.phase.dtype), self.projection, self.phase)
        return self.scale * angles.cos()

    @torch.no_grad()
    def fit(self, batches: Iterable[Tensor]) -> None:
        """Set `Σ` to the inverse of the Laplace precision `I + Σ p(1 − p)ΦΦᵀ` of these features.

        A shared matrix takes `p` from the likeliest class.
        """
        matrices, size, _ = self.covariance.shape
        precision = torch.eye(size, dtype=torch.float64).repeat(matrices, 1, 1)
        samples = 0
        for features in batches:
            phi = self.random_features(features)
            probs = self.beta(phi).softmax(1)
            if matrices == 1:
                probs = probs.amax(1, keepdim=True)
            precision += (((probs * (1 - probs)).T[:, None] * phi.T) @ phi).cpu()
            samples += len(phi)
        if not samples:
            raise ValueError("the covariance needs training inputs, and none were given")
        self.covariance.copy_(torch.cholesky_inverse(torch.linalg.cholesky(precision)))
        self.fitted_samples.fill_(samples)


@torch.no_grad()
def fit_covariance(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Fit the Laplace covariance of a trained model's head, in one pass over its training inputs.

    Leaves the model in eval mode, ready to be saved.
    """
    heads = [module for module in model.modules() if isinstance(module, GaussianProcessHead)]
    if len(heads) != 1:
        raise ValueError(f"expected one GaussianProcessHead in the model, found {len(heads)}")
    seen: list[Tensor] = []

    def features_of(inputs: Tensor) -> Tensor:
        model(inputs)
        return seen.pop()

    model.eval()
    with heads[0].register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        heads[0].fit(map(features_of, batches))


def draw_log_probs(mean: Tensor, variance: Tensor) -> Tensor:
    """`(DRAWS, samples, classes)` predictions from Gaussian logits. The same at every call."""
    # With the samples last, the arithmetic vectorises even when the classes are few.
    noise = _noise(mean.shape[1]).to(mean)[:, :, None]
    logits = mean.T.contiguous() + variance.T.contiguous().sqrt() * noise
    return logits.log_softmax(1).transpose(1, 2)


@lru_cache(maxsize=8)
def _noise(classes: int) -> Tensor:
    """Normal draws in mirrored pairs, scaled to exactly unit variance in each class."""
    with torch.inference_mode(False):  # the cached tensor may later meet autograd
        half = torch.randn(DRAWS // 2, classes, generator=torch.Generator().manual_seed(0))
        return torch.cat([half, -half]) / half.square().mean(0).sqrt()
