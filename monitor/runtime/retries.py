"""Keeping a loop going through failures, without filling the log."""

import time
from collections.abc import Callable
from datetime import timedelta

import structlog

from monitor.domain.errors import Fenced, MonitorError
from monitor.domain.time import Backoff
from monitor.telemetry.metrics import Metrics

_LONGEST_WAIT = timedelta(seconds=8)

log = structlog.get_logger()


class Retries:
    """Logs a problem when it begins or changes, and when it ends."""

    def __init__(self, task: str, metrics: Metrics, longest: timedelta = _LONGEST_WAIT) -> None:
        self._task, self._metrics, self._backoff = task, metrics, Backoff(longest)
        self.error: Exception | None = None
        self.problem: str | None = None

    @property
    def wait(self) -> float:
        """Seconds until the next try is due."""
        return self._backoff.left(time.monotonic())

    def attempt(self, work: Callable[[], object]) -> bool:
        """Returns whether `work` succeeded with a true result."""
        try:
            result = work()
        except Fenced as error:
            log.info("write refused", task=self._task, reason=str(error))
            return False
        except Exception as error:
            self._note(error)
            return False
        if self.problem:
            log.info("working again", task=self._task)
        self._backoff.succeed()
        self.error = self.problem = None
        return bool(result)

    def _note(self, error: Exception) -> None:
        expected = isinstance(error, MonitorError)
        problem = str(error) if expected else f"{type(error).__name__}: {error}"
        if problem != self.problem:
            log.error("waiting", task=self._task, error=problem, exc_info=not expected)
        self._metrics.failures.labels(self._task).inc()
        self._backoff.fail(time.monotonic())
        self.error, self.problem = error, problem
