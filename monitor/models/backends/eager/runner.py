"""Forward passes with an observer on the scored layers, and whose fault it is when one fails."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from monitor.config.stream.drift import ComputeSettings
from monitor.domain.errors import BadRecord, Cause, ModelError, MonitorError
from monitor.domain.records import UNNAMED
from monitor.models.backends.base import Interrupt, Observer
from monitor.models.backends.eager.ids import CheckedIds
from monitor.models.backends.eager.signature import first_embedding
from monitor.models.backends.eager.taps import Tap, first_tensor
from monitor.models.factories import explained
from monitor.models.inputs.feed import Feed

Adapter = Callable[..., object]
T = TypeVar("T")

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
_DEVICE_FAULTS = ("CUDA", "cuDNN", "CUBLAS", "same device")
# How torch words a NotImplementedError for a wrong number of axes, or a wrong type.
_UNSUPPORTED_INPUT = ("D input", "Only 2D", "Only 3D", "not implemented for")
_NEEDS_CONTIGUOUS = ("view size is not compatible", "contiguous")


class _Watch(NamedTuple):
    taps: dict[str, Tap]
    observer: Observer
    real: Tensor | None


# Hooks stay on the shared network; each thread's pass brings its own observer.
_watching: ContextVar[_Watch | None] = ContextVar("watch", default=None)


class Restart(Interrupt):
    """The way of running the network has changed, and the pass must be made again."""


class _Fault(Interrupt):
    """Carries an observer's exception past the network, so that it is not taken for a refusal."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Runner:
    """A network on its device, in eval mode and in the fastest memory layout that it accepts."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        taps: Sequence[Tap],
        adapter: Adapter | None,
        compute: ComputeSettings,
    ) -> None:
        self._name = name
        self._network = network
        self._adapter = adapter
        self._bfloat16 = compute.precision == "bfloat16"
        with explained(f"compute.device {compute.device} is not usable"):
            self._device = torch.device(compute.device)
            network.to(self._device)
        network.float().requires_grad_(False).eval()
        keep_float32_exact()
        self._looks_up_ids = first_embedding(network) is not None
        for module in network.modules():
            if isinstance(module, nn.TransformerEncoder):
                module.use_nested_tensor = False  # a nested tensor has no axes to measure along
        self._use_layout(torch.channels_last)
        self._taps = {tap.name: tap for tap in taps}
        for tap in taps:
            tap.module.register_forward_pre_hook(partial(_hook, tap.name), with_kwargs=True)

    def run(self, feed: Feed, observer: Observer | None = None) -> object:
        """Return the network's output. Raises `BadRecord`, another `MonitorError` or `Restart`."""
        try:
            with (
                torch.no_grad(),
                torch.autocast(self._device.type, torch.bfloat16, self._bfloat16),
                CheckedIds() if self._looks_up_ids else nullcontext(),
            ):
                return self._call(feed, observer)
        except _Fault as fault:
            raise (self._lack_of_means(fault.error) or fault.error) from fault.error.__cause__
        except MonitorError:
            raise
        except Exception as error:
            raise (self._lack_of_means(error) or self._blame(error, feed)) from error

    def differentiate(self, feed: Feed) -> object:
        """Run in float32, recording gradients if the caller does."""
        return restarting(partial(self._call, observer=None), feed)

    def _call(self, feed: Feed, observer: Observer | None) -> object:
        layout = self._layout
        # Copies, so that a network that works in place leaves the inputs fit for another pass.
        # In two steps, or the host would rearrange what a GPU can.
        named = {
            name: x.to(self._device).to(
                memory_format=layout if x.ndim == 4 else torch.contiguous_format, copy=True
            )
            for name, x in feed.inputs.items()
        }
        first = [named.pop(UNNAMED)] if UNNAMED in named else []
        real = None if feed.real is None else feed.real.to(self._device)
        token = _watching.set(_Watch(self._taps, observer, real) if observer else None)
        call = partial(self._adapter, self._network) if self._adapter else self._network
        try:
            return call(*first, **named)
        except RuntimeError as error:
            if layout is torch.channels_last and _mentions(error, _NEEDS_CONTIGUOUS):
                self._use_layout(torch.contiguous_format)
                raise Restart from None
            raise
        finally:
            _watching.reset(token)

    def _use_layout(self, layout: torch.memory_format) -> None:
        for module in self._network.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.to(memory_format=layout)
        self._layout = layout

    def _lack_of_means(self, error: Exception) -> MonitorError | None:
        if isinstance(error, MemoryError) or _mentions(error, _OUT_OF_MEMORY + _DEVICE_FAULTS):
            return MonitorError(f"{self._name} could not run on {self._device}: {_brief(error)}")
        return None

    def _blame(self, error: Exception, feed: Feed) -> MonitorError:
        refusals = RuntimeError | ValueError | IndexError | AssertionError
        unwritten = type(error) is NotImplementedError and not _mentions(error, _UNSUPPORTED_INPUT)
        if isinstance(error, refusals) and not unwritten:
            return BadRecord(Cause.WRONG_SHAPE, f"{self._name} refuses {feed}: {_brief(error)}")
        needs_adapter = isinstance(error, TypeError | AttributeError) and not self._adapter
        hint = "; if it takes several inputs, name them in the records or give it an adapter"
        return ModelError(
            f"model {self._name} failed: {_brief(error)}{hint if needs_adapter else ''}"
        )


def restarting(run: Callable[[Feed], T], feed: Feed) -> T:
    """Make a pass again if it has to be. The layout changes at most once."""
    try:
        return run(feed)
    except Restart:
        return run(feed)


def keep_float32_exact() -> None:
    """Turn off TF32, which cuDNN uses by default and an imported training script may turn on.

    It keeps 10 bits of each product, which a baseline from another device would take for a shift.
    """
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    # The older switches above leave an operation to inherit TF32 from this newer one.
    for each in (torch.backends, torch.backends.cudnn):
        each.fp32_precision = "ieee"  # type: ignore[attr-defined]


def _hook(
    name: str, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    watch, x = _watching.get(), first_tensor(args, kwargs)
    tap = watch.taps.get(name) if watch else None
    if watch is None or tap is None or tap.module is not module or x is None:
        return None
    try:
        arranged = tap.arrange(x)
        replacement = watch.observer(tap, arranged, tap.real_in(arranged, watch.real))
    except Exception as error:
        raise _Fault(error) from None
    if replacement is None:
        return None
    new = torch.empty_like(x)
    tap.arrange(new).copy_(replacement)
    return (
        tuple(new if value is x else value for value in args),
        {key: new if value is x else value for key, value in kwargs.items()},
    )


def _mentions(error: Exception, phrases: Sequence[str]) -> bool:
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')[:300]}"
