"""The draft of a torch module: a copy whose tensors are overwritten for each trial."""

import torch
from safetensors.numpy import save
from torch import Tensor, nn

from monitor.domain.errors import ModelError
from monitor.models.adapting.draft import Derive, Pulse, StatisticsDraft
from monitor.models.adapting.statistics import Norm, Tensors
from monitor.models.backends.eager.taps import Tap
from monitor.models.model import LoadedModel


class EagerDraft(StatisticsDraft):
    def __init__(self, parent: LoadedModel, derive: Derive, pulse: Pulse) -> None:
        self._copy = derive(save({}))
        assert parent.module is not None
        assert self._copy.module is not None
        self._network = self._copy.module
        self._state: dict[str, Tensor] = self._network.state_dict(keep_vars=True)
        theirs = {x.data_ptr() for x in parent.module.parameters() if x.numel()}
        if any(x.data_ptr() in theirs for x in self._network.parameters()):
            raise ModelError("its factory returns the same tensors at every call, not a new model")
        self._names = {id(x): name for name, x in self._state.items()}
        taps = (tap for tap in self._copy.backend.layers if isinstance(tap, Tap) and tap.running)
        layers = {tap.name: norm for tap in taps if (norm := self._norm(tap.module, tap.eps))}
        names = {name for norm in layers.values() for name in norm.names}
        super().__init__(parent, layers, self._read(names), derive, pulse)

    def _changed(self, changes: Tensors) -> LoadedModel:
        with torch.no_grad():
            for name, values in (self._tensors | dict(changes)).items():
                self._state[name].copy_(torch.tensor(values))
        return self._copy

    def _read(self, names: set[str]) -> Tensors:
        return {name: self._state[name].detach().cpu().numpy().copy() for name in sorted(names)}

    def _norm(self, module: nn.Module, eps: float) -> Norm | None:
        """None unless its running statistics are in the state dict."""
        keys = "running_mean", "running_var", "weight", "bias"
        mean, var, weight, bias = (self._names.get(id(getattr(module, key, None))) for key in keys)
        affine = (weight, bias) if weight and bias else None
        return Norm(mean, var, eps, affine) if mean and var else None
