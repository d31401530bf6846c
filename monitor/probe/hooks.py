"""Hooks that tell a watcher of each call, from eager and from compiled code.

`torch.compile` traces hooks instead of running them. There they emit one opaque operator, which
calls back at run time, so the graph is not broken and nothing of the probe is compiled.
"""

import itertools
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from monitor.domain.records import MASKS
from monitor.models.backends.eager.taps import first_tensor
from monitor.models.outputs.finding import main_tensor
from monitor.probe.served import ServedNetwork
from monitor.probe.watcher import BEGIN, END, INPUT, Watcher

Hook = Callable[..., None]

# Only its network's hooks keep a watcher, so a network that the server drops can be freed.
_watchers = WeakValueDictionary[int, Watcher]()
_numbers = itertools.count()

# The operator claims to write this, so that a compiler neither drops nor reorders its calls.
with torch.inference_mode(False):
    _ORDER = torch.zeros(1, device="cpu")


@torch.library.custom_op(
    "drift_monitor::report",
    mutates_args=("order",),
    tags=(torch.Tag.flexible_layout, torch.Tag.cudagraph_unsafe),
)
def _report_compiled(order: Tensor, x: Tensor | None, number: int, step: int, name: str) -> None:
    _deliver(x, number, step, name)


class Hooks:
    def __init__(self, served: ServedNetwork, watcher: Watcher) -> None:
        network = served.network
        self._number = number = next(_numbers)
        _watchers[number] = watcher
        # In this order, since the network may itself be a scored layer.
        self._handles = [
            network.register_forward_pre_hook(_on_begin(served, number), with_kwargs=True),
            *(
                tap.module.register_forward_pre_hook(_on_layer(number, step), with_kwargs=True)
                for step, tap in enumerate(served.weights.taps)
            ),
            network.register_forward_hook(_on_end(network, number)),
            network.register_load_state_dict_post_hook(lambda *_: watcher.refresh()),
        ]
        if served.compiled:
            # Code that is already compiled never notices new hooks.
            torch.compiler.reset()

    def remove(self) -> None:
        _watchers.pop(self._number, None)
        for handle in self._handles:
            handle.remove()


def _on_begin(served: ServedNetwork, number: int) -> Hook:
    network, names = served.network, served.signature.names

    def hook(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not _is_served(module, network):
            return
        given = [*zip(names or ("",), args, strict=False), *kwargs.items()]
        tensors = [(name, x) for name, x in given if isinstance(x, Tensor)]
        # The network's first parameter, or else the first tensor that is no mask.
        firsts = [name for name, _ in tensors if name in names[:1]]
        firsts += [name for name, _ in tensors if name not in MASKS]
        _report(dict(tensors)[firsts[0]] if firsts else None, number, BEGIN)
        for name, x in tensors:
            if name not in firsts[:1]:
                _report(x, number, INPUT, name)

    return hook


def _on_layer(number: int, step: int) -> Hook:
    def hook(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        _report(first_tensor(args, kwargs), number, step)

    return hook


def _on_end(network: nn.Module, number: int) -> Hook:
    def hook(module: nn.Module, args: object, output: object) -> None:
        if _is_served(module, network):
            _report(main_tensor(output), number, END)

    return hook


def _is_served(module: nn.Module, network: nn.Module) -> bool:
    """A deep copy takes the hooks along, and may be given other weights."""
    return module is network or getattr(module, "_is_replica", False)


def _report(x: Tensor | None, number: int, step: int, name: str = "") -> None:
    if not torch.compiler.is_compiling():
        _deliver(x, number, step, name)
    elif not torch.compiler.is_exporting():
        _report_compiled(_ORDER, None if x is None else x.detach(), number, step, name)


def _deliver(x: Tensor | None, number: int, step: int, name: str) -> None:
    if watcher := _watchers.get(number):
        watcher.see(step, x, name)
