"""Keeping a server on the model that the daemon last activated."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Self

import structlog
from torch import nn

from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError, MonitorError
from monitor.domain.time import Backoff
from monitor.follower.feeds import Published, open_feed
from monitor.follower.loaders import Loader
from monitor.models.version import version_of
from monitor.serving.published import later

log = structlog.get_logger()

_LONGEST_WAIT = timedelta(minutes=1)


@dataclass(frozen=True)
class Served:
    """A model that is ready for requests. Read it once per request, and it cannot change midway."""

    module: nn.Module
    version: str
    activation: Activation | None  # None until the first swap


class Follower:
    """Loads each swap in a background thread, then switches to it in one assignment.

    Args:
        stream: the stream's name in the daemon's config.
        published: the path of the published file, or the stream's `publish` settings as a dict.
        load: builds a new module for an activation, with the weights as the zoo has them.
        initial: what to serve until a swap is published.
        prepare: runs on every module after its version is checked and before it serves. This is
            the place to move it to a device, lower its precision, compile it or warm it up.
        interval: seconds between looks at the file or topic.
    """

    def __init__(
        self,
        stream: str,
        published: Published,
        load: Loader,
        *,
        initial: nn.Module,
        prepare: Callable[[nn.Module], nn.Module] = lambda module: module,
        interval: float = 1.0,
    ) -> None:
        if not interval > 0:
            raise ValueError("interval must be above zero")
        self._stream = stream
        self._feed = open_feed(published)
        self._load = load
        self._prepare = prepare
        self._interval = interval
        version = version_of(initial)
        self._current = Served(prepare(initial.eval()), version, None)
        self._error: str | None = None
        self._wanted: Activation | None = None
        self._backoff = self._new_backoff()
        self._looked = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="drift-follower", daemon=True)

    @property
    def current(self) -> Served:
        """The model for the next request. Never blocks."""
        return self._current

    @property
    def error(self) -> str | None:
        """Why `current` may be out of date, or None if all is well."""
        return self._error

    def start(self, wait: float = 60.0) -> Self:
        """Begin to follow, and wait up to `wait` seconds for the latest swap to be tried.

        Without the wait, a restarted server would answer with `initial` for a while.
        """
        self._thread.start()
        self._looked.wait(wait)
        return self

    def close(self) -> None:
        """Stop following, once any load in progress has ended. `current` stays usable."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        with closing(self._feed):
            while not self._stopping.is_set():
                try:
                    self._follow()
                except Exception as error:  # `load` and `prepare` are other people's code
                    self._report(error)
                self._looked.set()
                self._stopping.wait(self._interval)

    def _follow(self) -> None:
        self._look()
        while (swap := self._wanted) is not None and swap != self._current.activation:
            if self._backoff.left(monotonic()) or self._stopping.is_set():
                return
            served = self._make_ready(swap)
            self._look()
            # A swap that was rolled back while it loaded should never see a request.
            if self._wanted == swap:
                self._current = served
                log.info("switched model", model=swap.model, generation=swap.generation)
        self._error = None

    def _look(self) -> None:
        wanted = later(self._wanted, self._feed.read(self._stream))
        if wanted != self._wanted:
            self._wanted, self._backoff = wanted, self._new_backoff()

    def _new_backoff(self) -> Backoff:
        return Backoff(_LONGEST_WAIT, first=timedelta(seconds=self._interval))

    def _make_ready(self, swap: Activation) -> Served:
        if swap.version == self._current.version:
            return Served(self._current.module, swap.version, swap)
        try:
            module = self._load(swap)
            if (version := version_of(module)) != swap.version:
                raise ModelError(
                    f"{swap.model} has version {version[:12]} here, "
                    f"but {swap.version[:12]} was published; are its weights up to date?"
                )
            return Served(self._prepare(module.eval()), version, swap)
        except Exception:
            # The weights may still be on their way to this machine.
            self._backoff.fail(monotonic())
            raise

    def _report(self, error: Exception) -> None:
        text = str(error) if isinstance(error, MonitorError) else f"{type(error).__name__}: {error}"
        if text != self._error:
            log.warning("keeping the current model", stream=self._stream, error=text)
        self._error = text
