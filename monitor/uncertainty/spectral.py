"""Spectral normalisation with a bound, which keeps distant inputs apart in feature space."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

M = TypeVar("M", bound=nn.Module)

_WEIGHTED = (
    *(nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)


def bound_spectral_norm(module: M, bound: float = 1.0) -> M:
    """Keep the spectral norm of every linear and convolutional weight in `module` within `bound`.

    A weight already within it is left alone (Liu et al., 2020). A kernel is taken as a matrix with
    a row per output channel. Changes `module` in place, and returns it.
    """
    if bound <= 0:
        raise ValueError(f"bound must be positive, not {bound}")
    layers = [layer for layer in module.modules() if isinstance(layer, _WEIGHTED)]
    if not all(layer.weight.any() for layer in layers):
        raise ValueError("power iteration cannot start from a zero weight; initialise it at random")
    for layer in layers:
        normalised: Any = spectral_norm(layer)
        steps = normalised.parametrizations.weight
        steps[-1] = _Bounded(steps[-1], bound)
    return module


class _Bounded(nn.Module):
    """Turns torch's `W / σ` into `W · min(1, bound / σ)`, keeping its power iteration."""

    def __init__(self, normalise: nn.Module, bound: float) -> None:
        super().__init__()
        self.normalise = normalise
        self.bound = bound
        self._cache: tuple[tuple[int, int], Tensor] | None = None

    def forward(self, weight: Tensor) -> Tensor:
        if self.training or torch.is_grad_enabled() or weight.is_inference():
            self._cache = None
            return self._bounded(weight)
        # Rescaling every weight costs more than a small batch's pass, so inference does it once.
        key, cache = (weight.data_ptr(), weight._version), self._cache
        if cache is None or cache[0] != key:
            cache = self._cache = key, self._bounded(weight)
        return cache[1]

    def _bounded(self, weight: Tensor) -> Tensor:
        with torch.autocast(weight.device.type, enabled=False):
            at_bound: Tensor = self.bound * self.normalise(weight)
            return at_bound.where(at_bound.norm() < weight.norm(), weight)
