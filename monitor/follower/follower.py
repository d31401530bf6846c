"""Keeping a server on the models that the daemon last activated."""

import gc
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import timedelta
from time import monotonic
from typing import Self
from weakref import WeakKeyDictionary

import structlog
from torch import nn

from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError, MonitorError
from monitor.domain.records import as_name
from monitor.domain.time import Backoff
from monitor.follower.feeds import Published, open_feed
from monitor.follower.loaders import Loader
from monitor.follower.routes import Routes, Served, models_of
from monitor.models.version import version_of
from monitor.serving.published import later

log = structlog.get_logger()

_LONGEST_WAIT = timedelta(minutes=1)


class Follower:
    """Loads each swap's models in a background thread, and switches to each once it is ready.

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
        self._routes = Routes(Served(prepare(initial.eval()), version, None))
        self._error: str | None = None
        self._wanted: Activation | None = None
        self._backoffs: dict[str, Backoff] = {}  # by version, as are the failures
        self._failures: dict[str, str] = {}
        self._loaded = WeakKeyDictionary[nn.Module, str]()  # to their versions
        self._looked = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="drift-follower", daemon=True)

    @property
    def current(self) -> Served:
        """The default model, for the next request. Never blocks."""
        return self._routes.default

    def for_segment(self, segment: object) -> Served:
        """The model for the next request of a camera, site or tenant. Never blocks."""
        routes = self._routes
        return routes.own.get(as_name(segment) or "", routes.default)

    @property
    def error(self) -> str | None:
        """Why a model may be out of date, or None if all is well."""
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
                    self._report(next(iter(self._failures.values()), None))
                except Exception as error:
                    self._report(_in_words(error))
                self._looked.set()
                self._stopping.wait(self._interval)

    def _follow(self) -> None:
        self._look()
        while not self._stopping.is_set() and (model := self._next_to_load()):
            try:
                module = self._make_ready(model)
            except Exception as error:  # `load` and `prepare` are other people's code
                # The weights may still be on their way to this machine.
                self._backoffs[model.version].fail(monotonic())
                self._failures[model.version] = _in_words(error)
            else:
                self._failures.pop(model.version, None)
                # A swap that was rolled back while it loaded should never see a request.
                self._look({model.version: module})
                del module  # so that it is freed before the next load, if it is not wanted

    def _look(self, loaded: Mapping[str, nn.Module] = {}) -> None:
        wanted = later(self._wanted, self._feed.read(self._stream))
        is_new = wanted != self._wanted
        if wanted is None or not (is_new or loaded):
            return
        if is_new:
            first = timedelta(seconds=self._interval)
            self._wanted, self._failures = wanted, {}
            self._backoffs = {m.version: Backoff(_LONGEST_WAIT, first) for m in models_of(wanted)}
        self._routes = self._routes.towards(wanted, loaded)
        if not self._routes.lacking(wanted):
            log.info("switched model", model=wanted.model, generation=wanted.generation)

    def _next_to_load(self) -> Activation | None:
        lacking = self._routes.lacking(self._wanted) if self._wanted else []
        return next((m for m in lacking if not self._backoffs[m.version].left(monotonic())), None)

    def _make_ready(self, model: Activation) -> nn.Module:
        # Hooks and compilers leave cycles, and Python does not see that those hold a GPU's memory.
        if not self._routes.modules.keys() >= set(self._loaded.values()):
            gc.collect()
        module = self._load(model)
        if (version := version_of(module)) != model.version:
            raise ModelError(
                f"{model.model} has version {version[:12]} here, "
                f"but {model.version[:12]} was published; are its weights up to date?"
            )
        self._loaded[module] = version
        return self._prepare(module.eval())

    def _report(self, error: str | None) -> None:
        if error and error != self._error:
            log.warning("keeping the current model", stream=self._stream, error=error)
        self._error = error


def _in_words(error: Exception) -> str:
    return str(error) if isinstance(error, MonitorError) else f"{type(error).__name__}: {error}"
