"""A deadline for calls that cannot be interrupted, such as a read from a hung mount."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from threading import Lock, Thread
from time import monotonic
from typing import TypeVar

from monitor.domain.errors import Unavailable
from monitor.domain.time import format_duration

Result = TypeVar("Result")


class DeadlineCaller:
    """Makes one call at a time, in a thread that is left behind if it does not end in time.

    Later calls wait for that thread, so a system that hangs holds one thread and no more.
    With `waits_once`, they fail at once while that thread is overdue.
    """

    def __init__(self, subject: str, timeout: timedelta, *, waits_once: bool = False) -> None:
        self._late = f"{subject}: no answer within {format_duration(timeout)}"
        self._seconds = timeout.total_seconds()
        self._turn = Lock()
        self._waits_once, self._overdue = waits_once, False

    def call(self, function: Callable[[], Result]) -> Result:
        deadline = monotonic() + self._seconds
        if not self._turn.acquire(timeout=0 if self._overdue else self._seconds):
            raise Unavailable(self._late)
        self._overdue = False
        outcome: Future[Result] = Future()
        Thread(target=self._run, args=(function, outcome), name="call", daemon=True).start()
        if not wait([outcome], deadline - monotonic()).done:
            self._overdue = self._waits_once
            raise Unavailable(self._late)
        return outcome.result()

    def _run(self, function: Callable[[], Result], outcome: Future[Result]) -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)
        finally:
            self._turn.release()
