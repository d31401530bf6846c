"""DUQ (van Amersfoort et al., 2020): a kernel around each class, with a gradient penalty."""

import torch
from torch import Tensor, nn
from torch.nn import functional

LENGTH_SCALE = 0.1
MOMENTUM = 0.99
PENALTY = 0.05


class RbfHead(nn.Module):
    """Gives the log of each class's kernel, so a softmax normalises the kernels."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.05 * torch.randn(features, classes, features))
        self.register_buffer("counts", torch.ones(classes))
        self.register_buffer("sums", 0.05 * torch.randn(classes, features))

    def embed(self, features: Tensor) -> Tensor:
        return torch.einsum("nf,fce->nce", features, self.weight).float()

    def forward(self, features: Tensor) -> Tensor:
        gaps = self.embed(features) - self.sums / self.counts[:, None]
        return -gaps.square().mean(2) / (2 * LENGTH_SCALE**2)

    @torch.no_grad()
    def move_centroids(self, features: Tensor, truth: Tensor) -> None:
        sums = (self.embed(features) * truth[:, :, None]).sum(0)
        self.counts = self.counts.lerp(truth.sum(0), 1 - MOMENTUM)
        self.sums = self.sums.lerp(sums, 1 - MOMENTUM)


def duq_loss(network: nn.Sequential, inputs: Tensor, labels: Tensor) -> Tensor:
    """One-against-the-rest cross-entropy, plus a penalty that holds the gradient's norm near 1."""
    head, features = network[-1], network[:-1](inputs.requires_grad_())
    kernels = head(features).exp()
    truth = functional.one_hot(labels, kernels.shape[1]).float()
    (gradient,) = torch.autograd.grad(kernels.sum(), inputs, create_graph=True)
    penalty = (gradient.flatten(1).norm(dim=1) - 1).square().mean()
    head.move_centroids(features, truth)
    return functional.binary_cross_entropy(kernels, truth) + PENALTY * penalty
