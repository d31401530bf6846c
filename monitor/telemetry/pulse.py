"""A loop's signs of life. Code that a loop calls gives them without being handed the pulse."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

from monitor.domain.health import LoopKind, LoopReport

_MAX_ERROR = 500

_current: ContextVar["Pulse | None"] = ContextVar("pulse", default=None)


class Pulse:
    """Written by its loop's thread, and read by any."""

    def __init__(self, name: str = "", kind: LoopKind = LoopKind.JOB, stream: str | None = None):
        self.name, self.kind, self.stream = name, kind, stream
        self.starting = False
        self.partitions: tuple[int, ...] = ()
        self.behind_since: datetime | None = None
        self.thread: int | None = None  # while it takes a turn
        self._failure: tuple[str, datetime] | None = None
        self._waiting_for: str | None = None
        self._allowance = 0.0
        self.beat()

    def beat(self, next_in: float = 0) -> None:
        """`next_in` is how many seconds of silence are to be expected."""
        next_in = max(next_in, self._allowance)
        # Only the first is safe from a change of the clock, and only the second can be stored.
        self._due = (time.monotonic() + next_in, time.time() + next_in)

    @property
    def silence(self) -> float:
        """By how many seconds the next beat is late."""
        return time.monotonic() - self._due[0]

    @property
    def problem(self) -> str | None:
        if failure := self._failure:
            return failure[0]
        return "starting" if self.starting else None

    def note(self, error: str | None) -> None:
        """How the last step ended. A run of failures dates from the last progress before it."""
        progressed_at = datetime.fromtimestamp(min(self._due[1], time.time()), UTC)
        since = self._failure[1] if self._failure else progressed_at
        self._failure = None if error is None else (error[:_MAX_ERROR], since)
        self.starting = False

    @contextmanager
    def turn(self, next_in: float = 0) -> Iterator[None]:
        """Make this the pulse that `beat` and `waiting_for` act on in this thread."""
        token, self.thread = _current.set(self), threading.get_ident()
        self.beat()
        try:
            yield
        finally:
            self.beat(next_in)
            self.thread = None
            _current.reset(token)

    @contextmanager
    def waiting_for(self, what: str, limit: timedelta) -> Iterator[None]:
        outer = self._waiting_for, self._allowance
        self._waiting_for, self._allowance = what, limit.total_seconds()
        self.beat()
        try:
            yield
        finally:
            self._waiting_for, self._allowance = outer
            # A wait that ends in an error was no progress.
            self._due = min(self._due, (time.monotonic(), time.time()))
        self.beat()

    def is_well(self, late_after: float) -> bool:
        return not (self.problem or self._is_silent(late_after))

    def report(self, late_after: float) -> LoopReport:
        error, failing_since = self._failure or (None, None)
        is_silent = self._is_silent(late_after)
        return LoopReport(
            self.name,
            self.kind,
            self.stream,
            error=error,
            failing_since=failing_since,
            silent_since=datetime.fromtimestamp(self._due[1], UTC) if is_silent else None,
            waiting_for=self._waiting_for if is_silent else None,
            starting=self.starting,
            partitions=self.partitions,
            behind_since=self.behind_since,
        )

    def _is_silent(self, late_after: float) -> bool:
        """A long wait shows before its limit, but does not count as lasting until after it."""
        return self.silence + self._allowance > late_after


def beat() -> None:
    """Say that long work has made progress. Outside a loop's turn, this does nothing."""
    if pulse := _current.get():
        pulse.beat()


@contextmanager
def waiting_for(what: str, limit: timedelta = timedelta(0)) -> Iterator[None]:
    """Name a wait, for the report of a stall. Up to the caller's own `limit`, it only warns."""
    with (_current.get() or Pulse()).waiting_for(what, limit):
        yield
