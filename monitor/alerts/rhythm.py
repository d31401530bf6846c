"""Telling a segment that has stopped from one that is slow, or that only ever sent once.

Time is measured on the stream's own clock, which runs only while the stream's records arrive and
are read promptly. An outage of the source or of the daemon thus makes no segment look silent.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.domain.alerts import Rhythm
from monitor.domain.records import NO_SEGMENT

PAUSES = 4
"""A silence counts once it is this many times the segment's longest pause.

If records come at random, under one segment in a hundred ever pauses for so long.
"""

_LONGEST_UPLOAD = timedelta(minutes=10).total_seconds()
_HALF_LIFE = timedelta(days=7).total_seconds()  # of a pause; a weekly one is never forgotten


@dataclass(frozen=True)
class Sighting:
    """A segment's newest record has arrived."""

    segment: str
    time: datetime  # by the clock of the worker that stored the record


def heard(
    rhythms: Mapping[str, Rhythm], arrivals: Iterable[Sighting], limit: float, is_behind: bool
) -> dict[str, Rhythm]:
    """The rhythms that the arrivals change. That of `NO_SEGMENT` is the stream's clock.

    `limit` is the shortest silence that may count, in seconds.
    """
    changed: dict[str, Rhythm] = {}
    # A pause of the whole stream counts for so little that it raises no segment's limit.
    longest_step = 0 if is_behind else limit / PAUSES
    for arrival in arrivals:
        time = arrival.time
        stream = changed.get(NO_SEGMENT) or rhythms.get(NO_SEGMENT) or Rhythm(time, 0, 0, 0)
        step = max((time - stream.arrived_at).total_seconds(), 0)
        clock = stream.last + min(step, longest_step)
        own = changed.get(arrival.segment) or rhythms.get(arrival.segment)
        changed[arrival.segment] = _after(own or Rhythm(time, clock, clock, 0), time, clock, limit)
        changed[NO_SEGMENT] = Rhythm(max(time, stream.arrived_at), 0, clock, 0)
    return changed


def has_stopped(rhythm: Rhythm, clock: float, limit: float) -> bool:
    """Whether it is silent for too long, having sent for long enough to be no mere upload."""
    is_regular = rhythm.last - rhythm.first >= _allowed(rhythm, min(limit, _LONGEST_UPLOAD))
    return is_regular and clock - rhythm.last > _allowed(rhythm, limit)


def _allowed(rhythm: Rhythm, limit: float) -> float:
    return max(limit, PAUSES * rhythm.pause)


def _after(rhythm: Rhythm, time: datetime, clock: float, limit: float) -> Rhythm:
    gap = clock - rhythm.last
    # One long outage must not hide the next, so only outages that recur are learned in full.
    pause = _allowed(rhythm, limit) if has_stopped(rhythm, clock, limit) else gap
    remembered = rhythm.pause * 0.5 ** (gap / _HALF_LIFE)
    return Rhythm(time, rhythm.first, clock, max(pause, remembered))
