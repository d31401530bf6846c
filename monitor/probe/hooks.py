"""Hooks that tell a watcher of each call, from eager and from compiled code.

`torch.compile` traces hooks instead of running them. There they emit one opaque operator, which
calls back at run time, so the graph is not broken and nothing of the probe is compiled.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from monitor.models.backends.eager.taps import first_tensor
from monitor.probe.served import ServedNetwork
from monitor.probe.watcher import BEGIN, END, Watcher

Hook = Callable[..., None]

_watchers: dict[int, Watcher] = {}
_numbers = itertools.count()

# The operator claims to write this, so that a compiler neither drops nor reorders its calls.
with torch.inference_mode(False):
    _ORDER = torch.zeros(1, device="cpu")


@torch.library.custom_op(
    "drift_monitor::report",
    mutates_args=("order",),
    tags=(torch.Tag.flexible_layout, torch.Tag.cudagraph_unsafe),
)
def _report_compiled(order: Tensor, x: Tensor | None, number: int, step: int) -> None:
    _deliver(x, number, step)


class Hooks:
    def __init__(self, served: ServedNetwork, watcher: Watcher) -> None:
        network = served.network
        self._number = number = next(_numbers)
        _watchers[number] = watcher
        # In this order, since the network may itself be a scored layer.
        self._handles = [
            network.register_forward_pre_hook(_on_begin(network, number), with_kwargs=True),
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


def _on_begin(network: nn.Module, number: int) -> Hook:
    def hook(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if _is_served(module, network):
            tensors = [x for x in (*args[:1], *kwargs.values()) if isinstance(x, Tensor)]
            _report(tensors[0] if tensors else None, number, BEGIN)

    return hook


def _on_layer(number: int, step: int) -> Hook:
    def hook(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        _report(first_tensor(args, kwargs), number, step)

    return hook


def _on_end(network: nn.Module, number: int) -> Hook:
    def hook(module: nn.Module, args: object, output: object) -> None:
        if _is_served(module, network):
            _report(None, number, END)

    return hook


def _is_served(module: nn.Module, network: nn.Module) -> bool:
    """A deep copy takes the hooks along, and may be given other weights."""
    return module is network or getattr(module, "_is_replica", False)


def _report(x: Tensor | None, number: int, step: int) -> None:
    if not torch.compiler.is_compiling():
        _deliver(x, number, step)
    elif not torch.compiler.is_exporting():
        _report_compiled(_ORDER, None if x is None else x.detach(), number, step)


def _deliver(x: Tensor | None, number: int, step: int) -> None:
    if watcher := _watchers.get(number):
        watcher.see(step, x)
