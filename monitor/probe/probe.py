"""The probe as a serving program sees it."""

import atexit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from torch import nn

from monitor.domain.errors import UsageError
from monitor.probe.context import Ids, current_ids, current_segment
from monitor.probe.cuda import warn_of_tf32
from monitor.probe.hooks import Hooks
from monitor.probe.reporter import Reporter
from monitor.probe.served import ServedNetwork
from monitor.probe.sinks import Destination, Sink
from monitor.probe.watcher import Watcher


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
    warn_of_tf32(served.network)
    pad_id = served.signature.pad_id if pad_id is None else pad_id
    watcher = Watcher(served, reporter, input_share, pad_id, predictions)
    return Probe(served, reporter, Hooks(served, watcher))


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
    def segment(self, name: str) -> Iterator[None]:
        """Count the calls made inside, on this thread or task, towards a camera, site or tenant."""
        token = current_segment.set(str(name))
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

    def __init__(self, served: ServedNetwork, reporter: Reporter, hooks: Hooks) -> None:
        self._served = served
        self._hooks = hooks
        super().__init__(reporter)

    @property
    def version(self) -> str:
        """The served model's version. The daemon scores only its active model's."""
        return self._served.weights.version

    def close(self, timeout: float = 5.0) -> None:
        """Remove the hooks and send what is held. Also runs when the interpreter exits."""
        self._hooks.remove()
        super().close(timeout)
