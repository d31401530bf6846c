"""The operator's own code, named in a manifest as `module:function`."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from monitor.domain.errors import BadRecord, ModelError

_EXTRAS = {
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "timm": "timm",
    "torchvision": "huggingface",
    "transformers": "huggingface",
}

# The import path and the random generator belong to the whole process.
_lock = threading.RLock()
_imported: dict[Path, dict[str, ModuleType]] = {}


def resolve(name: str, folder: Path) -> Callable[..., Any]:
    """Import `module:attribute`, looking in `folder` first. Raises `ModelError`."""
    module, _, attributes = name.partition(":")
    with _beside(folder), explained(f"cannot import {name}"):
        found = reduce(getattr, attributes.split("."), importlib.import_module(module))
    if not callable(found):
        raise ModelError(f"{name} is not callable; name a function or a class")
    return found


def build(factory: str, args: Mapping[str, Any], folder: Path) -> nn.Module:
    """Call a factory under a fixed seed, so that random weights have one version."""
    function = resolve(factory, folder)
    with _beside(folder), explained(f"{factory} failed"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        module = function(**args)
    if not isinstance(module, nn.Module):
        raise ModelError(f"{factory} returned a {type(module).__name__}, not a torch.nn.Module")
    return module


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn any failure of other people's code into a `ModelError`."""
    try:
        yield
    except (ModelError, BadRecord):
        raise
    except (Exception, SystemExit) as error:  # a training script may parse arguments on import
        extra = _EXTRAS.get(error.name or "") if isinstance(error, ImportError) else None
        hint = f"; install bn-drift-monitor[{extra}]" if extra else ""
        raise ModelError(f"{what}: {type(error).__name__}: {error}{hint}") from error


@contextmanager
def _beside(folder: Path) -> Iterator[None]:
    """Import from `folder` first, setting aside the namesakes from other manifests' folders."""
    with _lock:
        mine = _imported.setdefault(folder, {})
        for other, theirs in _imported.items():
            for name, module in theirs.items():
                if other != folder and sys.modules.get(name) is module and _offers(folder, name):
                    del sys.modules[name]
        sys.modules.update(mine)
        before = set(sys.modules)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            # Last on the path, it shadows nothing, and imports inside `forward` still work.
            if str(folder) not in sys.path:
                sys.path.append(str(folder))
            for name in set(sys.modules) - before:
                if _offers(folder, name):
                    mine[name] = sys.modules[name]


def _offers(folder: Path, module: str) -> bool:
    top = module.partition(".")[0]
    return (folder / f"{top}.py").is_file() or any((folder / top).glob("*.py"))
