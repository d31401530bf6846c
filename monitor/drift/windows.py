"""Cutting one partition's samples into windows, a run of them per segment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.domain.moments import Tally
from monitor.domain.records import Span
from monitor.domain.windows import OpenWindow, Origin

MAX_SPANS = 1024
"""A window remembers where this many of its newest records sit."""


@dataclass(frozen=True)
class WindowPolicy:
    samples: int
    min_samples: int
    max_age: timedelta


class Windower:
    """The open windows of a partition. Methods return the windows that they closed."""

    def __init__(self, policy: WindowPolicy, windows: Iterable[OpenWindow] = ()) -> None:
        self._policy = policy
        self.open = {window.segment: window for window in windows}
        self._oldest = self._find_oldest()

    def copy(self) -> "Windower":
        return Windower(self._policy, self.open.values())

    def room(self, segment: str) -> int:
        """How many more samples the segment's window takes."""
        window = self.open.get(segment)
        return self._policy.samples - (window.tally.samples if window else 0)

    def add(
        self, segment: str, origin: Origin, span: Span, time: datetime, tally: Tally
    ) -> tuple[OpenWindow, bool]:
        """Add samples. Returns their window, and whether that filled and closed it."""
        if window := self.open.get(segment):
            spans = _extended(window.spans, span)
            window = replace(window, time=time, tally=window.tally + tally, spans=spans)
        else:
            window = OpenWindow(segment, origin, span, time, time, tally, (span,))
            self._oldest = min(time, self._oldest or time)
        self.open[segment] = window
        full = self.room(segment) <= 0
        if full:
            del self.open[segment]
        return window, full

    def close_aged(self, now: datetime) -> list[OpenWindow]:
        """Close the windows that reached `max_age`. `now` is a record's time, or the clock."""
        cutoff = now - self._policy.max_age
        if self._oldest is None or self._oldest > cutoff:
            return []
        return self.close(lambda window: window.began <= cutoff)

    def close_outdated(self, origin_of: Callable[[str], Origin]) -> list[OpenWindow]:
        """Close the windows that another model, or other settings, began."""
        return self.close(
            lambda window: (
                window.origin != origin_of(window.segment) or self.room(window.segment) <= 0
            )
        )

    def close(self, which: Callable[[OpenWindow], bool] = lambda _: True) -> list[OpenWindow]:
        closed = sorted(filter(which, self.open.values()), key=lambda w: (w.time, w.segment))
        for window in closed:
            del self.open[window.segment]
        self._oldest = self._find_oldest()
        return closed

    def _find_oldest(self) -> datetime | None:
        return min((window.began for window in self.open.values()), default=None)


def _extended(spans: tuple[Span, ...], span: Span) -> tuple[Span, ...]:
    last = spans[-1]
    if last.position == span.position and last.stop == span.start:
        return (*spans[:-1], replace(last, stop=span.stop))
    return (*spans[1 - MAX_SPANS :], span)
