"""Loading a checkpoint into a network, and refusing one that does not fit it."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from monitor.domain.errors import ModelError
from monitor.models.checkpoints import read_checkpoint
from monitor.models.state_keys import State, find_state, has_shape, listed
from monitor.models.version import plain_name


def load_weights(module: nn.Module, path: Path, key: str | None = None) -> None:
    """Load every tensor of `module` from `path`, or raise a `ModelError` naming the keys."""
    own = module.state_dict()
    state = _state_for(module, read_checkpoint(path), key, path)
    misshapen = [
        f"{name} is {list(value.shape)}, not {list(own[name].shape)}"
        for name, value in state.items()
        if has_shape(value) and has_shape(own.get(name)) and value.shape != own[name].shape
    ]
    problems = {"wrong shape": misshapen}
    if not misshapen:
        missing, unexpected = module.load_state_dict(_versioned(state, own), strict=False)
        # safetensors keeps one name of each tied tensor.
        loaded = {own[name].data_ptr() for name in state if has_shape(own.get(name))}
        untied = [n for n in missing if not has_shape(own[n]) or own[n].data_ptr() not in loaded]
        problems = {"missing": untied, "unexpected": unexpected}
    if found := [f"{what}: {listed(names)}" for what, names in problems.items() if names]:
        is_shard = re.search(r"-\d+-of-\d+$", path.stem)
        hint = "; it is one shard, so name the index.json beside it" if is_shard else ""
        raise ModelError(f"{path} does not fit the factory's network ({'; '.join(found)}){hint}")


def _state_for(module: nn.Module, saved: Any, key: str | None, path: Path) -> State:
    """torch_ema and diffusers save an average as a list of parameters, without the buffers."""
    average = saved
    for step in (*(key.split(".") if key else ()), "shadow_params"):
        average = average.get(step) if isinstance(average, Mapping) else None
    if not key or not isinstance(average, list):
        return find_state(saved, module.state_dict(), key, path)
    names = [plain_name(name) for name, _ in module.named_parameters()]
    if len(average) != len(names) or not all(map(has_shape, average)):
        problem = f"averages {len(average)} parameters under {key}"
        raise ModelError(f"{path} {problem}, and the factory's network has {len(names)}")
    return _state_for(module, saved, None, path) | dict(zip(names, average, strict=True))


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
