"""Noticing samples that are spread over so many segments that rules never get to see them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from statistics import median_low

from monitor.store.health.coverage import UnjudgedSegment

QUIET = timedelta(seconds=10)
"""A segment has ended once it is silent for this long, and for twice as long as it has sent."""

QUIET_AFTER_ONE = timedelta(minutes=10)
"""A lone sample may be the first frame of a camera that sends one every few minutes."""


@dataclass(frozen=True)
class Stranded:
    samples: int
    since: datetime  # when they came to be too many
    median_arrival: datetime


def stranded(
    segments: Iterable[UnjudgedSegment], min_samples: int, now: datetime | None
) -> Stranded | None:
    """The samples of segments that ended below `min_samples`, if they would make two readings.

    A segment that still sends is on its way, however slowly. `now` is None if nothing is being
    read, so that every segment has ended.
    """
    small = (each for each in segments if 0 < each.samples < min_samples)
    ended = sorted((each for each in small if now is None or _end(each) <= now), key=_end)
    totals = list(accumulate(each.samples for each in ended))
    for segment, total in zip(ended, totals, strict=True):
        if total >= 2 * min_samples:
            return Stranded(totals[-1], _end(segment), median_low(e.arrived_at for e in ended))
    return None


def _end(segment: UnjudgedSegment) -> datetime:
    quiet = QUIET_AFTER_ONE if segment.samples == 1 else QUIET
    return segment.arrived_at + max(quiet, 2 * segment.sent_for)
