"""Published test-time adaptation, on a copy of a network. Inputs are normalised tensors."""

import copy

import torch
from torch import Tensor, nn

_BATCH = 64


def adabn(network: nn.Module, window: Tensor) -> nn.Module:
    """Li et al., 2016: every BatchNorm layer takes the window's statistics."""
    network = copy.deepcopy(network)
    for norm in _norms(network):
        norm.reset_running_stats()
        norm.momentum = None
        norm.train()
    with torch.no_grad():
        for batch in window.split(4 * _BATCH):
            network(batch)
    return network.eval()


def tent(network: nn.Module, window: Tensor) -> nn.Module:
    """Wang et al., 2021: one pass that lowers the entropy, by Adam at 0.001 on BatchNorm.

    It is then frozen as AdaBN is, since a served model cannot count on its batches.
    """
    network = copy.deepcopy(network)
    tensors = [x for norm in _norms(network) for x in norm.train().requires_grad_().parameters()]
    optimiser = torch.optim.Adam(tensors, 1e-3)
    for batch in window.split(_BATCH):
        log_probs = network(batch).log_softmax(1)
        optimiser.zero_grad()
        (-log_probs.exp() * log_probs).sum(1).mean().backward()
        optimiser.step()
    return adabn(network, window)


@torch.no_grad()
def predictions(network: nn.Module, inputs: Tensor) -> Tensor:
    return torch.cat([network(batch).argmax(1) for batch in inputs.split(_BATCH)])


def _norms(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
