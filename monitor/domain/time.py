"""Durations and instants as people write and read them."""

import math
import re
from datetime import UTC, datetime, timedelta

_UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_TERM = r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*"
_LONGEST = timedelta(days=36_500)
_FIRST_WAIT = timedelta(seconds=1)


def parse_duration(text: str) -> timedelta:
    """Read a duration. A number without a unit is ambiguous, unless it is zero.

    >>> parse_duration("1h30m").total_seconds()
    5400.0
    """
    text = text.strip()
    if text != "0" and not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{text!r} is not a duration; write it like 500ms, 30s, 5m, 2h or 7d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is too long; use at most {_LONGEST.days}d")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """Write a duration in its two largest units.

    >>> format_duration(timedelta(seconds=5410))
    '1h30m'
    """
    left, terms = duration.total_seconds(), []
    for unit in "dhms":
        amount, left = divmod(left, _UNITS[unit])
        if amount:
            terms.append(f"{amount:.0f}{unit}")
    return "".join(terms[:2]) or f"{duration.total_seconds():.3g}s"


def backoff(failures: int, longest: timedelta, first: timedelta = _FIRST_WAIT) -> timedelta:
    """`first` after the first failure, and twice as long after each further one.

    >>> backoff(3, timedelta(minutes=1)).seconds
    8
    """
    return min(min(first, longest) * (1 << min(failures, 20)), longest)


class Backoff:
    """When to try again after failures in a row. Times are seconds, on any one clock."""

    def __init__(self, longest: timedelta, first: timedelta = _FIRST_WAIT) -> None:
        self._longest, self._first = longest, first
        self._failures = 0
        self._resume_at = -math.inf

    def left(self, now: float) -> float:
        return max(self._resume_at - now, 0)

    def fail(self, now: float, at_least: timedelta = timedelta(0)) -> None:
        wait = max(at_least, backoff(self._failures, self._longest, self._first))
        self._failures, self._resume_at = self._failures + 1, now + wait.total_seconds()

    def succeed(self) -> None:
        self._failures = 0


def format_time(time: datetime) -> str:
    """ISO 8601 in UTC, at a fixed width so that it sorts as text.

    >>> format_time(datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC))
    '2030-01-02T03:04:05.000000Z'
    """
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
