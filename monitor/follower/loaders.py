"""Building the model that a swap names."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import nn

from monitor.config.manifest import ModelEntry, load_manifest
from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError
from monitor.models.backends.opening import open_module
from monitor.models.factories import build
from monitor.models.version import unwrap
from monitor.models.weights import load_weights
from monitor.outbound.files import get_files

Loader = Callable[[Activation], nn.Module]


def from_zoo(
    manifest: str | PathLike[str],
    *,
    device: str = "cpu",
    adapted: str | PathLike[str] | None = None,
) -> Loader:
    """Load models by name from this server's copy of the zoo.

    Only the manifest says what code may run. A derived model is its parent's network with other
    weights, which are read as safetensors or ONNX from where they were published, or else from
    the folder or URL `adapted`. `device` is for exported models, which cannot be moved once loaded.
    """
    path = Path(manifest).absolute()
    load_manifest(path)  # a mistake should show at start, not at the first swap

    def load(activation: Activation) -> nn.Module:
        zoo = load_manifest(path)  # it may have gained the model since
        name = activation.parent or activation.model
        if (entry := zoo.models.get(name)) is None:
            raise ModelError(f"{path} has no model {name}")
        if activation.parent is None:
            return _open(entry, zoo.folder, device)
        location = activation.weights or ""
        if not location.endswith(entry.checkpoint_suffix):
            raise ModelError(f"{activation.model} is not published as {entry.checkpoint_suffix}")
        if adapted is not None:
            location = f"{adapted}/{location.rpartition('/')[2]}"
        with TemporaryDirectory() as folder:
            return _open(entry.at(get_files(location, Path(folder))), zoo.folder, device)

    return load


def _open(entry: ModelEntry, folder: Path, device: str) -> nn.Module:
    if entry.exported:
        return open_module(entry.exported, device)
    module = unwrap(build(entry.factory, entry.args, folder))
    if entry.weights:
        load_weights(module, entry.weights, entry.weights_key)
    return module
