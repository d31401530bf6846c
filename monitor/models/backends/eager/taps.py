"""Which of a network's modules are scored, and where the channels of their inputs lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.instancenorm import _InstanceNorm

from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.moments import Floats
from monitor.models.inputs.padding import at_layer
from monitor.models.layers import DEFAULT_EPS, LayerKind, ScoredLayer, choose_layers
from monitor.models.version import plain_name


@dataclass(frozen=True, eq=False, kw_only=True)
class Tap(ScoredLayer):
    """A module whose input is measured."""

    module: nn.Module
    axis: int | None  # of the channels; None leaves it to the input's rank

    def real_in(self, x: Tensor, real: Tensor | None) -> Tensor | None:
        """Which values of its arranged input come from the `real` positions of the samples."""
        return None if real is None else at_layer(real.to(x.device), x, convolved=self.axis == 1)

    def arrange(self, x: Tensor) -> Tensor:
        """View this module's input with the channels on axis 1."""
        if self.axis is not None:
            axis = self.axis
        elif x.ndim > 3 and self.channels in (None, x.shape[1]):
            axis = 1
        else:
            axis = -1
        if x.ndim < 2 or self.channels not in (None, x.shape[axis]):
            raise BadRecord(
                Cause.WRONG_SHAPE,
                f"{self.name} takes {self.channels or 'a batch with'} channels, "
                f"and got shape {list(x.shape)}",
            )
        return x if axis == 1 else x.movedim(axis, 1)


def find_taps(network: nn.Module, patterns: Sequence[str] = ("*",)) -> list[Tap]:
    """The modules that the patterns choose, in the network's order. Raises `ModelError`."""
    modules = {plain_name(name): module for name, module in network.named_modules()}
    kinds = {name: kind_of(module) for name, module in modules.items()}
    return [_tap(name, modules[name]) for name in choose_layers(kinds, patterns)]


def kind_of(module: nn.Module) -> LayerKind:
    if _has_running_statistics(module):
        return LayerKind.BATCH_NORM
    return LayerKind.NORM if _is_norm(module) else LayerKind.OTHER


def _has_running_statistics(module: nn.Module) -> bool:
    """Frozen and fused BatchNorms share no base class, only these buffers."""
    buffers = (getattr(module, name, None) for name in ("running_mean", "running_var"))
    # InstanceNorm's are averages of single images' statistics, which pooled ones do not match.
    return not isinstance(module, _InstanceNorm) and all(isinstance(b, Tensor) for b in buffers)


def _is_norm(module: nn.Module) -> bool:
    if isinstance(module, nn.LayerNorm | nn.GroupNorm | nn.RMSNorm | _NormBase):
        return True
    kind = type(module).__name__
    is_leaf = next(module.children(), None) is None
    return is_leaf and any(word in kind for word in ("LayerNorm", "RMSNorm", "RmsNorm"))


def _tap(name: str, module: nn.Module) -> Tap:
    if not _has_running_statistics(module):
        channels, axis = _channels_and_axis(module)
        return Tap(name=name, module=module, channels=channels, axis=axis)
    mean, var = (_floats(getattr(module, key)) for key in ("running_mean", "running_var"))
    if (var < 0).any():
        raise ModelError(f"{name}.running_var is negative; these weights are damaged")
    return Tap(
        name=name,
        module=module,
        channels=len(mean),
        axis=1,
        eps=float(getattr(module, "eps", None) or DEFAULT_EPS),
        running=(mean, var),
        frozen="frozen" in type(module).__name__.lower(),
    )


def _channels_and_axis(module: nn.Module) -> tuple[int | None, int | None]:
    if isinstance(module, nn.GroupNorm):
        return module.num_channels, 1
    if isinstance(module, _NormBase):
        return module.num_features, 1
    if isinstance(module, _ConvNd):
        return module.in_channels, 1
    if isinstance(module, nn.Linear):
        return module.in_features, -1
    if _is_norm(module):
        return _norm_channels_and_axis(module)
    first = first_layer(module)
    if isinstance(first, _ConvNd | _NormBase | nn.GroupNorm):
        return None, 1
    return None, _channels_and_axis(first)[1] if first and first is not module else None


def _norm_channels_and_axis(module: nn.Module) -> tuple[int | None, int | None]:
    weight = getattr(module, "weight", None)
    shape = getattr(module, "normalized_shape", None) or getattr(weight, "shape", None)
    if not shape:
        return None, None
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    # ConvNeXt and its relatives derive their channels-first norms from LayerNorm.
    data_format = getattr(module, "data_format", None)
    if data_format == "channels_first" or "2d" in type(module).__name__.lower():
        return max(shape), 1
    if len(shape) > 1:
        return (shape[0], -len(shape)) if len(shape) > 2 else (shape[-1], -1)
    return shape[0], -1 if data_format or isinstance(module, nn.LayerNorm | nn.RMSNorm) else None


def first_layer(network: nn.Module) -> nn.Module | None:
    """The first module that declares what it takes: a hint at what the network takes."""
    kinds = _ConvNd | nn.Linear | nn.Embedding | nn.EmbeddingBag
    return next((m for m in network.modules() if isinstance(m, kinds) or _is_norm(m)), None)


def first_tensor(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor | None:
    """The input that a call of a scored layer is measured on."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, Tensor) and value.is_floating_point():
            return value
    return None


def _floats(tensor: Tensor) -> Floats:
    return np.array(tensor.detach().cpu().double().numpy().ravel())
