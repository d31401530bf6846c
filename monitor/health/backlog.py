"""Telling a worker that falls behind from one that is busy, or is working a backlog off."""

from collections import deque
from datetime import datetime, timedelta
from typing import NamedTuple

_CHECKS_TO_RECOVER = 3  # a backlog that grows slowly also dips now and then


class _Check(NamedTuple):
    time: datetime
    lag: int


class BacklogTrend:
    """A worker is behind if a `period` neither clears the backlog it began with nor shrinks it.

    So a brief burst is no problem however large, nor is the short queue of a busy stream.
    """

    def __init__(self) -> None:
        self.behind_since: datetime | None = None
        self._checks: deque[_Check] = deque(maxlen=_CHECKS_TO_RECOVER)
        self._read = 0

    def note(self, read: int, lag: int, now: datetime, period: timedelta) -> None:
        """`read` records were taken since the last call, and `lag` are still unread."""
        self._read += read
        if not lag:
            self._checks.clear()
            self.behind_since = None
        elif not self._checks or now - self._checks[-1].time >= period:
            self.behind_since = self._verdict(lag) if self._checks else None
            self._checks.append(_Check(now, lag))
            self._read = 0

    def _verdict(self, lag: int) -> datetime | None:
        last = self._checks[-1]
        earlier = self._checks[0] if self.behind_since else last
        arrived = lag - last.lag + self._read
        burst_is_over = 2 * arrived < self._read
        is_behind = last.lag > self._read and lag >= earlier.lag and not burst_is_over
        return (self.behind_since or last.time) if is_behind else None
