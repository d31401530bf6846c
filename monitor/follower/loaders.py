"""Building the model that a swap names."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from torch import nn

from monitor.config.manifest import load_manifest
from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError
from monitor.models.backends.opening import open_module
from monitor.models.factories import build
from monitor.models.version import unwrap
from monitor.models.weights import load_weights

Loader = Callable[[Activation], nn.Module]


def from_zoo(manifest: str | PathLike[str], *, device: str = "cpu") -> Loader:
    """Load models by name from this server's copy of the zoo.

    The path in a published swap is never opened: only the manifest says what may be loaded.
    `device` is for exported models, which cannot be moved once they are loaded.
    """
    path = Path(manifest).absolute()
    load_manifest(path)  # a mistake should show at start, not at the first swap

    def load(activation: Activation) -> nn.Module:
        zoo = load_manifest(path)  # it may have gained the model since
        entry = zoo.models.get(activation.model)
        if entry is None:
            raise ModelError(f"{path} has no model {activation.model}")
        if entry.exported:
            return open_module(entry.exported, device)
        module = unwrap(build(entry.factory, entry.args, zoo.folder))
        if entry.weights:
            load_weights(module, entry.weights, entry.weights_key)
        return module

    return load
