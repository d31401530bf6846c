"""The served network: whether hooks can see into it, and which weights it holds now."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from monitor.domain.errors import ModelError
from monitor.models.backends.eager.signature import signature_of
from monitor.models.backends.eager.taps import find_taps
from monitor.models.moments.readings import Standardiser
from monitor.models.version import unwrap, version_of
from monitor.probe.watched import WatchedChannels

_OPAQUE = (
    "attach the probe to the eager torch.nn.Module, or send this model's inputs instead. For ONNX, "
    "serve the copy that `drift-monitor instrument` writes, and use GraphProbe"
)


class Weights:
    """One version of the network's weights. Moments are only ever standardised by their own."""

    def __init__(self, network: nn.Module, layers: Sequence[str]) -> None:
        statistics = [x for name, x in network.named_buffers() if "running_" in name]
        # torch counts each tensor's changes in place, unless it was made in inference mode.
        self._tensors = [x for x in (*network.parameters(), *statistics) if not x.is_inference()]
        self._changes = _changes(self._tensors)
        self.version = version_of(network)
        self.taps = find_taps(network, layers)
        self._units: Standardiser | None = None
        self._watched_channels: WatchedChannels | None = None

    def overwritten(self) -> bool:
        return _changes(self._tensors) != self._changes

    def standardiser(self, widths: Mapping[str, int]) -> Standardiser:
        self._units = self._units or Standardiser(self.taps, {}, widths)
        return self._units

    def watched(self, widths: Mapping[str, int]) -> WatchedChannels:
        if self._watched_channels is None:
            self._watched_channels = WatchedChannels(self.taps, self.standardiser(widths).layout)
        return self._watched_channels


class ServedNetwork:
    def __init__(self, model: object, layers: Sequence[str]) -> None:
        """Raises `ModelError` for what hooks cannot see."""
        if not isinstance(model, nn.Module) or type(model).__module__.startswith("torch.jit"):
            raise ModelError(f"hooks cannot see into a {type(model).__name__}; {_OPAQUE}")
        self.network = unwrap(model)
        self.compiled = any(_is_compiled(module) for module in model.modules())
        self.signature = signature_of(self.network)
        self.layers = layers
        if _is_flattened(self.network):
            raise ModelError(f"an exported graph calls no layers for hooks to see; {_OPAQUE}")
        try:
            self.weights = Weights(self.network, layers)
        except ModelError as error:
            raise ModelError(f"the model cannot be probed: {error}") from None

    def refresh(self) -> None:
        self.weights = Weights(self.network, self.layers)


def _changes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor._version for tensor in tensors)


def _is_compiled(module: nn.Module) -> bool:
    return "_orig_mod" in module._modules or module._compiled_call_impl is not None


def _is_flattened(network: nn.Module) -> bool:
    if not isinstance(network, torch.fx.GraphModule):
        return False
    return any(isinstance(node.target, torch._ops.OpOverload) for node in network.graph.nodes)
