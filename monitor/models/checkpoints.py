"""Reading a file of weights, without importing or calling anything that it names."""

import json
import os
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import safetensors.torch
import torch

from monitor.domain.errors import ModelError
from monitor.models.backends.exported.files import CONVERT_TORCHSCRIPT

RESAVE = "save model.state_dict() with torch.save or safetensors"

_ZIP, _PICKLE, _LFS = b"PK\x03\x04", b"\x80", b"version https://git-lfs"


class Inert(dict[Any, Any]):
    """Stands in for a pickled class, function or object. It keeps only the items of a mapping."""

    origin = "object"  # the name in the pickle
    is_network = False
    dump_patches = False  # torch asks it of a network's class in its old format
    __hash__ = object.__hash__  # type: ignore[assignment]  # an enum's member may be a key

    def __init__(self, *args: object, **kwargs: object) -> None: ...

    def __call__(self, *args: object) -> "Inert":
        return Inert()

    def __setstate__(self, state: object) -> None:
        self.is_network = isinstance(state, dict) and "_modules" in state

    def extend(self, items: object) -> None:
        """Pickle fills a subclass of list through this, or through `append`."""

    append = extend


def _first(value: object, *rest: object) -> object:
    return value


# What tensors and plain values are rebuilt with. Every other name becomes `Inert`.
_BUILDERS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "builtins.complex": complex,
    "builtins.getattr": lambda *_: Inert,  # how a nested class or a method is pickled
    "builtins.bytearray": lambda data=b"", *_: bytearray(memoryview(data)),
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),  # how bytes are pickled
    "torch.Size": torch.Size,
    "torch.device": torch.device,
    "torch._tensor._rebuild_from_type_v2": lambda build, _, args, state: build(*args),
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _first,  # saved on a TPU
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
    "torch._utils._rebuild_qtensor": torch._utils._rebuild_qtensor,
}
_CONSTANTS = {
    f"torch.{name}": value
    for name, value in vars(torch).items()
    if isinstance(value, torch.dtype | torch.qscheme)
}


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        origin = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if origin in _BUILDERS:
            return partial(_BUILDERS[origin])  # a pickle can set attributes on what it is given
        if origin in _CONSTANTS:
            return _CONSTANTS[origin]
        # torch reads `dtype` from the class of an untyped storage.
        return type("Inert", (Inert,), {"origin": origin, "dtype": torch.uint8})


_INERT_PICKLE = ModuleType("inert_pickle")
vars(_INERT_PICKLE).update(
    Unpickler=_InertUnpickler, load=lambda file, **options: _InertUnpickler(file, **options).load()
)


def read_checkpoint(path: Path) -> Any:
    """What a safetensors file, a `torch.save` file or an index of shards holds.

    Raises `ModelError`.
    """
    if path.suffix.lower() != ".json":
        return _read_file(path)
    tensors: dict[str, Any] = {}
    for shard, names in _shards(path).items():
        held = _read_file(path.with_name(shard))
        if lacking := [name for name in names if not isinstance(held, dict) or name not in held]:
            raise ModelError(f"{path} puts {lacking[0]} in {shard}, which does not hold it")
        tensors |= {name: held[name] for name in names}
    return tensors


def _shards(index: Path) -> dict[str, list[str]]:
    """The names of the tensors in each shard."""
    shards: dict[str, list[str]] = {}
    try:
        for name, shard in json.loads(index.read_bytes())["weight_map"].items():
            if Path(shard).name != shard or shard in ("", ".."):
                raise ModelError(f"{index} names {shard}; shards must lie beside their index")
            shards.setdefault(shard, []).append(name)
    except OSError as error:
        raise ModelError(f"{index}: {error.strerror}") from None
    except ValueError as error:
        raise ModelError(f"{index} is cut short, or is not JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        fix = "name the weights, or the index.json of their shards"
        raise ModelError(f"{index} has no weight_map of tensors to files; {fix}") from None
    return shards


def _read_file(path: Path) -> Any:
    start = b""
    try:
        with path.open("rb") as file:
            start = file.read(len(_LFS))
            file.seek(0)
            if start[8:9] == b"{":
                return safetensors.torch.load(file.read())
            if start.startswith((_ZIP, _PICKLE)):
                return _unpickle(file)
    except IsADirectoryError:
        fix = "name the file of weights in it, or the index.json of their shards"
        raise ModelError(f"{path} is a folder; {fix}") from None
    except (FileNotFoundError, PermissionError) as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except Exception as error:  # each reader has its own errors for a damaged file
        if "TorchScript" in str(error):
            raise ModelError(f"{path} {CONVERT_TORCHSCRIPT}") from None
        raise ModelError(f"{path} {_unreadable(start, str(error))}; {RESAVE}") from None
    if start == _LFS:
        raise ModelError(f"{path} is a Git LFS pointer; fetch the weights with git lfs pull")
    raise ModelError(f"{path} {_unreadable(start, '')}; {RESAVE}")


def _unpickle(file: IO[bytes]) -> Any:
    with warnings.catch_warnings(action="ignore"):
        # With this variable set, torch takes no unpickler but its own.
        if os.getenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "").lower() in ("1", "y", "yes", "true"):
            return torch.load(file, map_location="cpu", weights_only=True)
        return torch.load(file, map_location="cpu", pickle_module=_INERT_PICKLE, weights_only=False)


def _unreadable(start: bytes, error: str) -> str:
    if "Weights only load failed" in error:
        return "holds more than tensors, which TORCH_FORCE_WEIGHTS_ONLY_LOAD forbids"
    if start.startswith(_PICKLE):
        return "is cut short, or is a plain pickle that torch.save did not write"
    return "is cut short, or is neither a safetensors file nor a torch state dict"
