"""A derived model's whole checkpoint, from its parent and the tensors that differ.

Those `changes` are safetensors, under their names in the state dict or among ONNX's initializers.
"""

from pathlib import Path

from safetensors import numpy as safe_numpy
from safetensors import torch as safe_torch

from monitor.domain.errors import ModelError
from monitor.models.model import LoadedModel

NOT_A_CHECKPOINT = "an exported program cannot be adapted; give its factory and weights"


def write_checkpoint(parent: LoadedModel, changes: bytes, path: Path) -> list[Path]:
    """Returns the files written, `path` first. It needs none of our code to load."""
    if (exported := parent.entry.exported) is not None:
        return _write_onnx(exported, changes, path)
    assert parent.module is not None
    own = parent.module.state_dict(keep_vars=True)
    # By identity, since a tied tensor has several names.
    changed = {id(own[name]): tensor for name, tensor in safe_torch.load(changes).items()}
    state = {name: changed.get(id(tensor), tensor).detach() for name, tensor in own.items()}
    # Copies, since safetensors refuses tied weights and channels-last memory.
    safe_torch.save_file({k: t.cpu().contiguous().clone() for k, t in state.items()}, path)
    return [path]


def _write_onnx(exported: Path, changes: bytes, path: Path) -> list[Path]:
    if exported.suffix == ".pt2":
        raise ModelError(NOT_A_CHECKPOINT)
    from monitor.models.backends.onnx.file import OnnxFile

    file = OnnxFile(exported, keep_moments=True)
    file.replace(safe_numpy.load(changes))
    return file.save(file.model, path)
