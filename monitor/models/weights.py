"""Reading weights as training scripts save them, without running any of their code."""

import copy
import pickle
import re
import threading
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from monitor.domain.errors import ModelError
from monitor.models.version import plain_name

State = dict[str, Any]

_USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
_RESAVE = "save model.state_dict() with torch.save or safetensors"


class _Ignored:
    """Stands in for a checkpoint's bookkeeping, whose real classes are never called."""

    def __init__(self, *args: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def _plain_dict(*args: object) -> dict[Any, Any]:
    return {}


_BOOKKEEPING = {
    "argparse": "Namespace",
    "builtins": "dict float getattr int list range",
    "collections": "deque",
    "datetime": "date datetime timedelta timezone",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy.core.multiarray": "_reconstruct scalar",
    "pathlib": "PosixPath WindowsPath",
    "pathlib._local": "PosixPath WindowsPath",
    "torch.torch_version": "TorchVersion",
    "types": "SimpleNamespace",
}
_STAND_INS: list[Any] = [
    (_plain_dict, "collections.defaultdict"),
    *((_Ignored, f"{at}.{name}") for at, names in _BOOKKEEPING.items() for name in names.split()),
]
_stand_ins_lock = threading.Lock()  # torch keeps one list of them for the whole process


def load_weights(module: nn.Module, path: Path, key: str | None = None) -> None:
    """Load every tensor of `module` from `path`, or raise a `ModelError` naming the keys."""
    own = module.state_dict()
    state = _strip_prefix(_find_state(_read(path), key, path), own)
    misshapen = [
        f"{name} is {list(value.shape)}, not {list(own[name].shape)}"
        for name, value in state.items()
        if _has_shape(value) and _has_shape(own.get(name)) and value.shape != own[name].shape
    ]
    problems = {"wrong shape": misshapen}
    if not misshapen:
        missing, unexpected = module.load_state_dict(_versioned(state, own), strict=False)
        # safetensors keeps one name of each tied tensor.
        loaded = {own[name].data_ptr() for name in state if _has_shape(own.get(name))}
        untied = [n for n in missing if not _has_shape(own[n]) or own[n].data_ptr() not in loaded]
        problems = {"missing": untied, "unexpected": unexpected}
    if found := [f"{what}: {listed(names)}" for what, names in problems.items() if names]:
        raise ModelError(f"{path} does not fit the factory's network ({'; '.join(found)})")


def _versioned(state: State, own: State) -> State:
    """A state with all of today's keys is in today's format, which some modules must be told."""
    if not own.keys() <= state.keys():
        return state
    versioned = copy.copy(own)  # with the modules' format versions, which torch keeps on it
    versioned.update(state)
    return versioned


def check_finite(module: nn.Module) -> None:
    """Refuse the weights of a run that diverged. A buffer may hold -inf, as masks do."""
    broken = [name for name, value in module.named_parameters() if not value.isfinite().all()]
    for name, value in module.named_buffers():
        statistic = name.endswith(("running_mean", "running_var"))
        if (~value.isfinite() if statistic else value.isnan()).any():
            broken.append(name)
    if broken:
        raise ModelError(f"its weights hold NaN or infinity ({listed(broken)}); use other weights")


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
            file.seek(0)
            if is_safetensors:
                return safetensors.torch.load(file.read())
            with (
                _stand_ins_lock,
                torch.serialization.safe_globals(_STAND_INS),
                warnings.catch_warnings(action="ignore"),
            ):
                return torch.load(file, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except Exception as error:  # each reader has its own errors for a damaged file
        raise ModelError(f"{path} {_unreadable(error)}; {_RESAVE}") from None


def _unreadable(error: Exception) -> str:
    if isinstance(error, pickle.UnpicklingError):
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            return f"holds a pickled {named[1]}, and code is never loaded from weights"
        if "Unsupported operand 149" in str(error):  # the FRAME of protocols 4 and 5
            return "was saved with a pickle_protocol that cannot be read safely"
        if "zipfile format" in str(error):
            return "is cut short, a Git LFS pointer, or in the unsafe format of torch before 1.6"
    return "is cut short, or is neither a safetensors file nor a torch state dict"


def _find_state(saved: Any, key: str | None, path: Path) -> State:
    if not isinstance(saved, Mapping):
        raise ModelError(f"{path} holds a {type(saved).__name__}; {_RESAVE}")
    tensors = _flatten(saved)
    if key is None:
        nested = [str(name) for name, value in saved.items() if _is_state(value)]
        usual = [name for name in _USUAL_KEYS if isinstance(saved.get(name), Mapping)]
        usual = [name for name in usual if _flatten(saved[name])]
        if not usual and len(nested) > 1:
            raise ModelError(f"{path} holds several models; set weights_key to {listed(nested)}")
        key = next(iter(usual or nested), None)
    prefix = f"{key}." if key else ""
    state = {
        plain_name(name.removeprefix(prefix)): value
        for name, value in tensors.items()
        if name.startswith(prefix)
    }
    if not state:
        where = f" under {key}; it has {listed(map(str, saved))}" if key else f"; {_RESAVE}"
        raise ModelError(f"{path} holds no weights{where}")
    return state


def _flatten(saved: Mapping[Any, Any], prefix: str = "", depth: int = 3) -> State:
    flat: State = {}
    for key, value in saved.items():
        if isinstance(value, Tensor) or str(key).endswith("_extra_state"):
            flat[f"{prefix}{key}"] = value
        elif isinstance(value, Mapping) and depth:
            flat |= _flatten(value, f"{prefix}{key}.", depth - 1)
    return flat


def _is_state(value: object) -> bool:
    """Whether it is a network's state, as opposed to an optimizer's or a table of metrics."""
    return (
        isinstance(value, Mapping)
        and "param_groups" not in value
        and any(str(name).endswith("weight") for name in _flatten(value))
    )


def _strip_prefix(state: State, own: Mapping[str, Any]) -> State:
    """Drop what wrappers put before every key, such as `module.`, as far as that helps."""
    first = next(iter(state))
    ends = [0, *(dot.end() for dot in re.finditer(r"\.", first))]
    cuts = [end for end in ends if all(name.startswith(first[:end]) for name in state)]
    cut = max(cuts, key=lambda cut: sum(name[cut:] in own for name in state))
    return {name[cut:]: value for name, value in state.items()}


def _has_shape(value: object) -> bool:
    return isinstance(value, Tensor) and not nn.parameter.is_lazy(value)


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
