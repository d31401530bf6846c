"""Layers whose tensors can take up a shift and scale of their channels.

Tensors go by their names in the state dict, or among ONNX's initializers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.domain.moments import Floats

Tensors = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Norm:
    """A BatchNorm layer."""

    mean: str
    var: str
    eps: float
    affine: tuple[str, str] | None  # its scale and offset

    @property
    def names(self) -> tuple[str, ...]:
        return self.mean, self.var, *(self.affine or ())

    def moved(self, tensors: Tensors, scale: Floats, shift: Floats) -> Tensors:
        """The layer that does to `x` what this one does to `scale * x + shift`."""
        mean, var = _read(tensors, self.mean, self.var)
        wanted = (var + self.eps) / scale**2
        new = {self.mean: (mean - shift) / scale, self.var: np.maximum(wanted - self.eps, 0)}
        if self.affine:  # a deviation cannot fall below that of `eps`, so the scale does the rest
            rest = np.sqrt((new[self.var] + self.eps) / wanted)
            new[self.affine[0]] = _read(tensors, self.affine[0])[0] * rest
        return like(tensors, new)

    def centred(self, tensors: Tensors, mean: Floats, var: Floats) -> Tensors:
        """The same function, with running statistics that lie at these standardised moments."""
        if self.affine is None:
            return {}
        old_mean, old_var, gamma, beta = _read(tensors, *self.names)
        deviation = np.sqrt(old_var + self.eps)
        new_var = np.maximum(deviation**2 * var - self.eps, 0)
        new_gamma = gamma * np.sqrt(new_var + self.eps) / deviation
        new = old_mean + deviation * mean, new_var, new_gamma, beta + gamma * mean
        return like(tensors, dict(zip(self.names, new, strict=True)))


@dataclass(frozen=True)
class Folded:
    """A convolution or dense layer into which BatchNorm was folded."""

    weight: str
    bias: str
    axis: int  # of the weight's output channels

    @property
    def names(self) -> tuple[str, ...]:
        return self.weight, self.bias

    def moved(self, tensors: Tensors, scale: Floats, shift: Floats) -> Tensors:
        """The layer whose output is `scale` times this one's, plus `shift`."""
        weight = tensors[self.weight]
        factors = np.moveaxis(scale.reshape(-1, *[1] * (weight.ndim - 1)), 0, self.axis)
        bias = _read(tensors, self.bias)[0] * scale + shift
        return like(tensors, {self.weight: weight * factors, self.bias: bias})


def _read(tensors: Tensors, *names: str) -> list[Floats]:
    return [tensors[name].astype(np.float64).ravel() for name in names]


def like(tensors: Tensors, new: Tensors) -> Tensors:
    """The new values, each with the shape and type of the tensor that it replaces."""
    return {
        name: np.ascontiguousarray(x.reshape(tensors[name].shape), tensors[name].dtype)
        for name, x in new.items()
    }
