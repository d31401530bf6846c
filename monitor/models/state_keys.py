"""Finding a network's tensors among all that a checkpoint holds, whatever their prefix."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import structlog
from torch import Tensor, nn

from monitor.domain.errors import ModelError
from monitor.models.checkpoints import RESAVE, Inert
from monitor.models.version import plain_name

State = dict[str, Any]

_USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "network")
_WRAPPERS = re.compile(r"(?<![^.])(module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
# What a training module keeps beside the layers of its network: averages, losses and metrics,
# counters, and what a profiler such as thop leaves on each layer.
_TRAINING_ONLY = re.compile(
    r"(ema|swa|loss|criterion|data_preprocessor)[._]|\w+_(ema|loss|criterion)\.|n_averaged$"
    r"|(train|val|valid|test)_(acc|accuracy|f1|auroc|iou)\w*\.|(\w+_)?metrics?\."
    r"|(class_weights?|pos_weight|epoch|(global_)?step|best(_[a-z0-9]+)?|(.*\.)?total_(ops|params))$"
)

log = structlog.get_logger()


def find_state(saved: Any, own: Mapping[str, Any], key: str | None, path: Path) -> State:
    """The saved tensors under the names in `own`, and any strays among them.

    `key` says where to look. Raises `ModelError`.
    """
    tensors = _scope(saved, own, key, path)
    if tensors.keys() == own.keys():
        return tensors
    cut, prefixes = _best_prefixes(tensors, own)
    if not prefixes:
        return tensors  # the caller names what is missing
    prefix = _choose(prefixes, tensors, path)
    own_names = {_bare(name)[cut:]: name for name in own}
    state = {}
    for name, value in tensors.items():
        if (bare := _bare(name)).startswith(prefix):
            rest = bare.removeprefix(prefix)
            if rest in own_names or not _TRAINING_ONLY.match(rest):
                state[own_names.get(rest, rest)] = value
    return state


def has_shape(value: object) -> bool:
    return isinstance(value, Tensor) and not nn.parameter.is_lazy(value)


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _scope(saved: Any, own: Mapping[str, Any], key: str | None, path: Path) -> State:
    """The tensors under `key`, or under the first usual key that has any of the network's."""
    if isinstance(saved, list | tuple) and any(isinstance(each, Mapping) for each in saved):
        saved = {str(index): each for index, each in enumerate(saved)}
    if not isinstance(saved, Mapping):
        raise ModelError(f"{path} holds a {type(saved).__name__}; {RESAVE}")
    tensors = _flatten(saved)
    if key:
        found = _starting(f"{key}.", tensors)
    else:
        nested = [name for name in _USUAL_KEYS if isinstance(saved.get(name), Mapping)]
        usual = (_starting(f"{name}.", tensors) for name in nested)
        found = next((each for each in usual if _best_prefixes(each, own)[1]), tensors)
    if not _best_prefixes(found, own)[1]:
        for each in (saved, *saved.values()):
            if isinstance(each, Inert) and (each.is_network or (each is saved and not tensors)):
                problem = f"holds a pickled {each.origin}, and code is never loaded from weights"
                raise ModelError(f"{path} {problem}; {RESAVE}")
    if not found:
        where = f" under {key}; it has {listed(map(str, saved))}" if key else f"; {RESAVE}"
        raise ModelError(f"{path} holds no weights{where}")
    return found


def _flatten(saved: Mapping[Any, Any], prefix: str = "", depth: int = 4) -> State:
    flat: State = {}
    for key, value in saved.items():
        if isinstance(value, Tensor) or str(key).endswith("_extra_state"):
            flat[plain_name(f"{prefix}{key}")] = value
        elif isinstance(value, Mapping) and depth:
            flat |= _flatten(value, f"{prefix}{key}.", depth - 1)
    return flat


def _best_prefixes(tensors: State, own: Mapping[str, Any]) -> tuple[int, list[str]]:
    """The prefixes under which most of the network is found, by name and then by shape.

    Also returns how much to cut from the network's own names, since it may be the wrapped one.
    """
    bare = {_bare(name): value for name, value in own.items()}
    fits: dict[tuple[int, str], tuple[int, int]] = {}
    for cut in _shared_steps(bare):
        wanted = {name[cut:]: x for name, x in bare.items() if "num_batches_tracked" not in name}
        names, shapes = Counter[str](), Counter[str]()
        for name, value in ((_bare(name), value) for name, value in tensors.items()):
            for at in (at for at in range(len(name)) if name[at:] in wanted):
                names[name[:at]] += 1
                shapes[name[:at]] += _shape(value) == _shape(wanted[name[at:]])
        fits |= {(cut, prefix): (names[prefix], shapes[prefix]) for prefix in names}
    most = max(fits.values(), default=None)
    cut = min((cut for (cut, _), fit in fits.items() if fit == most), default=0)
    return cut, [prefix for (at, prefix), fit in fits.items() if (at, fit) == (cut, most)]


def _choose(prefixes: list[str], tensors: State, path: Path) -> str:
    """Of several copies of the network, the one with a usual name: never an average by guess."""
    if len(prefixes) == 1:
        return prefixes[0]
    written = {
        prefix: next(_key_of(prefix, name) for name in tensors if _bare(name).startswith(prefix))
        for prefix in prefixes
    }
    plain = [each for each in prefixes if set(each.split(".")) <= {*_USUAL_KEYS, ""}]
    if not plain:
        keys = listed(written.values())
        raise ModelError(f"{path} holds several models; set weights_key to {keys}")
    chosen = min(plain, key=len)
    others = listed(key for prefix, key in written.items() if prefix != chosen)
    log.info(f"{path} also holds the network under {others}; weights_key would choose that")
    return chosen


def _key_of(prefix: str, name: str) -> str:
    """A prefix as `weights_key` takes it: with the wrappers that the name has within it."""
    end = next(end for end in range(len(name) + 1) if _bare(name[:end]) == prefix)
    return name[:end].rstrip(".")


def _shared_steps(names: Collection[str]) -> list[int]:
    """The lengths of the dotted prefixes that all the names share."""
    first = next(iter(names), "")
    ends = [0, *(dot.end() for dot in re.finditer(r"\.", first))]
    return [end for end in ends if all(name.startswith(first[:end]) for name in names)]


def _starting(prefix: str, tensors: State) -> State:
    return {name: value for name, value in tensors.items() if name.startswith(prefix)}


def _bare(name: str) -> str:
    """Without the steps that parallel training and checkpointing add, at any depth."""
    return _WRAPPERS.sub("", plain_name(name))


def _shape(value: Any) -> tuple[int, ...] | None:
    return tuple(value.shape) if has_shape(value) else None
