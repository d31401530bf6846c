"""The probe as a serving program sees it."""

import atexit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeVar
from weakref import WeakKeyDictionary

from torch import nn

from monitor.domain.errors import UsageError
from monitor.domain.records import NO_SEGMENT, as_name
from monitor.models.version import unwrap
from monitor.probe.context import Ids, current_ids, current_segment
from monitor.probe.cuda import warn_of_tf32
from monitor.probe.hooks import Hooks
from monitor.probe.reporter import Reporter
from monitor.probe.served import ServedNetwork
from monitor.probe.sinks import Destination, Sink
from monitor.probe.watcher import Watcher

Module = TypeVar("Module", bound=nn.Module)


def attach(
    model: nn.Module,
    to: Destination,
    *,
    layers: Sequence[str] = ("*",),
    samples: int = 256,
    max_age: float = 10.0,
    input_share: float = 0.0,
    pad_id: int | None = None,
    predictions: bool = True,
) -> "Probe":
    """Report the moments of every call of `model` from now on.

    `to` is `kafka://host:port/topic`, a directory, a stream's `source` as a dict, or a function
    of a record's bytes and its segment. A record goes out at `samples` samples or after `max_age`
    seconds, with `input_share` of its inputs. `pad_id` marks padding in calls without a mask, if
    the network does not tell it. Without `predictions`, the outputs stay on the server. Raises
    `UsageError` here, and never afterwards.
    """
    check_options(samples, max_age, input_share)
    served = ServedNetwork(model, [layers] if isinstance(layers, str) else layers)
    reporter = Reporter(Sink(to), samples, max_age)

    def hook(each: ServedNetwork) -> Hooks:
        warn_of_tf32(each.network)
        padding = each.signature.pad_id if pad_id is None else pad_id
        return Hooks(each, Watcher(each, reporter, input_share, padding, predictions))

    return Probe(served, reporter, hook)


def check_options(samples: int, max_age: float, input_share: float) -> None:
    if samples < 1 or not max_age > 0 or not 0 <= input_share <= 1:
        raise UsageError("samples and max_age must be above 0, and input_share between 0 and 1")


class BaseProbe:
    """Safe to use from several threads."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        atexit.register(self.close)

    @property
    def sent(self) -> int:
        """How many samples' moments have been delivered."""
        return self._reporter.counts.sent

    @property
    def dropped(self) -> dict[str, int]:
        """How many samples' moments were lost, by reason."""
        return self._reporter.counts.dropped()

    @contextmanager
    def segment(self, name: object) -> Iterator[None]:
        """Count the calls made inside, on this thread or task, towards a camera, site or tenant."""
        token = current_segment.set(as_name(name) or NO_SEGMENT)
        try:
            yield
        finally:
            current_segment.reset(token)

    @contextmanager
    def ids(self, ids: object) -> Iterator[None]:
        """Name the samples of the calls made inside, so that their labels can come later.

        `ids` is one id for all of them, or a list with an id for each sample of a call.
        """
        token = current_ids.set(Ids(ids))
        try:
            yield
        finally:
            current_ids.reset(token)

    def flush(self, timeout: float = 10.0) -> bool:
        """Send what is held, and wait. Returns False if the time ran out."""
        return self._reporter.flush(timeout)

    def close(self, timeout: float = 5.0) -> None:
        """Stop, and send what is held. Also runs when the interpreter exits."""
        atexit.unregister(self.close)
        self._reporter.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Probe(BaseProbe):
    """Made by `attach`."""

    def __init__(
        self, served: ServedNetwork, reporter: Reporter, hooks: Callable[[ServedNetwork], Hooks]
    ) -> None:
        self._served, self._hook = served, hooks
        self._hooks = WeakKeyDictionary({served.network: hooks(served)})
        self._closed = False
        super().__init__(reporter)

    @property
    def version(self) -> str:
        """That of the model given to `attach`. The daemon scores only the one that should serve."""
        return self._served.weights.version

    def watch(self, model: Module) -> Module:
        """Report this model's calls too, under its own version, and return it.

        The probe does not keep it in memory, so this suits a follower's `prepare`.
        """
        is_watched = isinstance(model, nn.Module) and unwrap(model) in self._hooks
        if not is_watched and not self._closed:
            served = ServedNetwork(model, self._served.layers)
            self._hooks[served.network] = self._hook(served)
        return model

    def close(self, timeout: float = 5.0) -> None:
        """Remove the hooks and send what is held. Also runs when the interpreter exits."""
        self._closed = True
        for hooks in list(self._hooks.values()):
            hooks.remove()
        super().close(timeout)
