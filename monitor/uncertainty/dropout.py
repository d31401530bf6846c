"""MC dropout (Gal and Ghahramani, 2016), on a model that stays in eval mode."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from monitor.uncertainty.decomposition import Uncertainty, decompose_regression
from monitor.uncertainty.ensemble import pool_outputs, require_eval_mode

_ELEMENTWISE = (functional.dropout, functional.alpha_dropout)
_CHANNELWISE = (
    functional.dropout1d,
    functional.dropout2d,
    functional.dropout3d,
    functional.feature_alpha_dropout,
)
_ALPHA = (functional.alpha_dropout, functional.feature_alpha_dropout)
_SELU_FLOOR = -1.7580993408473766  # where alpha dropout puts a dropped unit
_FUNCTIONS = _ELEMENTWISE + _CHANNELWISE
_LAYERS = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
)


class DropoutOn(TorchFunctionMode):
    """Inside this context, and in this thread only, dropout drops although the model is in eval.

    It catches the calls to `torch.nn.functional`, so dropout needs no layer of its own, and no
    module changes. A seed picks one thinned network that all samples go through, which makes a
    sample's result independent of the rest of its batch. Use one context for one forward pass.

    With several seeds the batch forks at the first dropout, into a copy for each, so the layers
    before it run once. That fails in a network with a connection around that dropout.
    """

    def __init__(self, *seeds: int) -> None:
        super().__init__()
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.widths: list[int] = []  # values per sample, at each call that could drop some

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _FUNCTIONS or not 0 < kwargs["p"] < 1:
            return func(*args, **kwargs)
        inputs, copies = args[0], len(self._generators)
        rows = inputs.unflatten(0, (copies, -1)) if self.widths else inputs[None]
        self.widths.append(inputs.shape[1:].numel())
        dropped = self._drop(func, rows, kwargs["p"]).flatten(0, 1)
        return inputs.copy_(dropped) if kwargs["inplace"] and copies == 1 else dropped

    def _drop(self, func: Callable[..., Any], rows: Tensor, p: float) -> Tensor:
        """`rows` has axes for the copy, the sample, the channel and any others."""
        varying = rows.shape[2:] if func in _ELEMENTWISE else rows.shape[2:3]
        shape = (1, *varying, *[1] * (rows.ndim - 2 - len(varying)))
        draws = torch.stack([torch.rand(shape, generator=each) for each in self._generators])
        kept = (draws >= p).to(rows.device)
        if func not in _ALPHA:
            return rows * (kept.to(rows.dtype) / (1 - p))
        scale = 1 / math.sqrt((1 - p) * (1 + p * _SELU_FLOOR**2))
        return scale * (rows.where(kept, _SELU_FLOOR) - p * _SELU_FLOOR)


def has_dropout(model: nn.Module) -> bool:
    """Whether the model seems to have dropout at a rate above zero. Only a pass can prove it."""
    return any(
        0 < module.p < 1 if isinstance(module, _LAYERS) else _calls_dropout(module)
        for module in model.modules()
    )


@torch.no_grad()
def predict_mc_dropout(
    model: nn.Module, inputs: Tensor, passes: int = 10, precision: float | None = None
) -> Uncertainty:
    """Pool `passes` thinned versions of a model that is in eval mode.

    The model gives logits, or a mean and a variance. For one that regresses a mean alone, give the
    `precision` `τ`: the predictive variance is then `1/τ` plus the variance of the passes.
    """
    require_eval_mode(model)
    outputs = []
    for seed in range(passes):
        with DropoutOn(seed) as dropout:
            outputs.append(model(inputs))
        if not dropout.widths:
            raise ValueError("the model ran no dropout with a rate above zero")
    if precision is None:
        return pool_outputs(outputs)
    means = torch.stack(outputs)
    return decompose_regression(means, torch.full_like(means, 1 / precision))


def model_precision(keep: float, length_scale: float, samples: int, weight_decay: float) -> float:
    """The precision that dropout training implies, `τ = p·l² / (2Nλ)`, with `p` the share kept.

    >>> model_precision(keep=0.5, length_scale=2.0, samples=100, weight_decay=0.001)
    10.0
    """
    return keep * length_scale**2 / (2 * samples * weight_decay)


def _calls_dropout(module: nn.Module) -> bool:
    """Whether the module's own methods name a dropout function, at a rate not plainly zero."""
    methods = [method for kind in type(module).__mro__ for method in vars(kind).values()]
    names = {name for m in methods if hasattr(m, "__code__") for name in m.__code__.co_names}
    # `self.dropout(x)` calls a layer, which speaks for itself.
    names -= {name for name, _ in module.named_children()}
    if names.isdisjoint(function.__name__ for function in _FUNCTIONS):
        return False
    rates = [
        value
        for name, value in vars(module).items()
        if ("drop" in name or name in ("p", "rate")) and type(value) in (int, float)
    ]
    return not rates or any(rates)
