"""Spectral normalisation with a bound, which keeps distant inputs apart in feature space."""

from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

M = TypeVar("M", bound=nn.Module)

_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def bound_spectral_norm(module: M, bound: float = 1.0) -> M:
    """Keep the spectral norm of every linear and convolutional weight in `module` within `bound`.

    A weight already within it is left alone (Liu et al., 2020). A kernel is taken as a matrix with
    a row per output channel. Changes `module` in place, and returns it.
    """
    if bound <= 0:
        raise ValueError(f"bound must be positive, not {bound}")
    for layer in [layer for layer in module.modules() if isinstance(layer, _WEIGHTED)]:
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

    def forward(self, weight: Tensor) -> Tensor:
        at_bound: Tensor = self.bound * self.normalise(weight)
        return at_bound.where(at_bound.norm() < weight.norm(), weight)
