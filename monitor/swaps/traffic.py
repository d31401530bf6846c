"""Which segments a swap would touch now, how much each weighs, and which inputs stand for them.

Producers' clocks differ, so windows are taken in the order of their arrival, and a time is only
compared with another of the same clock.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil

import numpy as np

from monitor.domain.windows import Arrival, Window

_TURNS = 6
"""A segment may have stopped once another has closed this many windows since its last."""

_OVERDUE = 3
"""It has stopped once it has also been away this many times as long as ever before."""

_UNLIKE = 4
"""Segments whose drifts are this many times apart, with none between, are scored apart."""

_DRAWS = 64
"""The most segments whose records are read again for one comparison."""


@dataclass(frozen=True)
class Traffic:
    """The recent windows of the segments that are still sending, oldest first."""

    by_segment: Mapping[str, Sequence[Arrival]]

    @property
    def newest_time(self) -> datetime | None:
        return max((own[-1].time for own in self.by_segment.values()), default=None)

    def describes_now(self, segment: str, ids: Collection[int], max_lag: timedelta) -> bool:
        """Whether any of these windows is close to the segment's last, by its own clock."""
        own = self.by_segment.get(segment, ())
        return any(window.id in ids and own[-1].time - window.time <= max_lag for window in own)

    def samples(self, segments: Collection[str] | None = None) -> int:
        mine = (
            self.by_segment if segments is None else filter(self.by_segment.__contains__, segments)
        )
        return sum(window.samples for name in mine for window in self.by_segment[name])

    def share(self, segments: Collection[str]) -> float:
        return self.samples(segments) / max(self.samples(), 1)

    def is_majority(self, segments: Collection[str]) -> bool:
        """By more than one window, or whichever of two equal cameras closed last would have it."""
        mine = [window for name in segments for window in self.by_segment.get(name, ())]
        rest = self.samples() - self.samples(segments)
        largest = max((window.samples for window in mine), default=0)
        return bool(mine) and (not rest or self.samples(segments) - largest > rest)

    def alike(self, segments: Collection[str], model: str) -> list[list[str]]:
        """Groups whose inputs can be scored as one, going by each segment's latest drift.

        Only drifts of one model compare, so segments that it has yet to score are set apart.
        """
        latest = [self.by_segment[name][-1] for name in segments]
        groups = []
        for is_scored in (True, False):
            mine = [window for window in latest if (window.model == model) is is_scored]
            mine.sort(key=_drift)
            gaps = [_drift(high) / _drift(low) for low, high in pairwise(mine)]
            cut = gaps.index(max(gaps)) + 1 if max(gaps, default=0) >= _UNLIKE else 0
            groups += [mine[:cut], mine[cut:]]
        return [[window.segment for window in group] for group in groups if group]

    def quotas(self, held: Mapping[str, int], fewest: int, most: int) -> dict[str, int]:
        """How many samples to take of each segment that has `held` to give, by its traffic."""
        names = sorted(held)
        edges = np.cumsum([self.samples([name]) for name in names])
        points = (np.arange(_DRAWS) + 0.5) * edges[-1] / _DRAWS
        draws = Counter(names[index] for index in np.searchsorted(edges, points))
        each = min(held[name] / count for name, count in draws.items())
        each = min(max(each, fewest / _DRAWS), most / _DRAWS)
        return {name: ceil(each * count) for name, count in draws.items()}


def current_traffic(recent: Sequence[Arrival], max_lag: timedelta) -> Traffic:
    """`recent` are a stream's latest windows, oldest first."""
    by_segment: dict[str, list[Arrival]] = defaultdict(list)
    for window in recent:
        by_segment[window.segment].append(window)
    if not recent:
        return Traffic({})
    newest = by_segment[recent[-1].segment]
    ids = [window.id for window in newest]
    return Traffic(
        {name: own for name, own in by_segment.items() if not _stopped(own, newest, ids, max_lag)}
    )


def is_sending(own: Sequence[Arrival], newest: Arrival, max_lag: timedelta) -> bool:
    """For a segment that is weighed by itself, and so need not keep pace with the others."""
    return bool(own) and not _is_overdue(
        own, _between(own[-1].stored_at, newest.stored_at), max_lag
    )


def newest_samples(window: Window, count: int) -> Window:
    """The window, cut down to its last `count` samples."""
    spans, room = [], count
    for span in reversed(window.spans):
        if room > 0:
            spans.append(replace(span, start=max(span.start, span.stop - room)))
            room -= span.stop - spans[-1].start
    return replace(window, spans=tuple(spans[::-1]), samples=count - room)


def _stopped(
    own: Sequence[Arrival], newest: Sequence[Arrival], newest_ids: Sequence[int], max_lag: timedelta
) -> bool:
    """Judge a segment by the windows that the segment heard from last has closed meanwhile."""
    turns = [bisect(newest_ids, window.id) for window in own]
    last, now, before = own[-1], newest[-1], newest[max(turns[-1] - 1, 0)]
    # Partitions that are catching up are read in long turns, and one may be ahead of another.
    if last.time >= now.time and _between(last.stored_at, now.stored_at) <= max_lag:
        return False
    longest_turn = max((b - a for a, b in pairwise(turns)), default=0)
    if len(newest) - turns[-1] >= max(_TURNS, _OVERDUE * longest_turn):
        return True
    away = max(now.time - before.time, _between(last.stored_at, now.stored_at))
    return _is_overdue(own, away, max_lag)


def _is_overdue(own: Sequence[Arrival], away: timedelta, max_lag: timedelta) -> bool:
    longest_pause = max((b.time - a.time for a, b in pairwise(own)), default=max_lag / _OVERDUE)
    return away > max(max_lag, _OVERDUE * longest_pause)


def _drift(window: Arrival) -> float:
    return window.drift or 1e-12


def _between(earlier: datetime | None, later: datetime | None) -> timedelta:
    return later - earlier if earlier and later else timedelta(0)
