"""Which windows rules get to judge."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping

from monitor.alerts.lifecycle import Reading
from monitor.domain.signals import Scores
from monitor.domain.windows import Carry, Window

_MAX_IDS = 256


def reading_of(window: Window) -> Reading:
    generation = window.origin.generation
    return Reading(
        window.segment, generation, window.began, window.time, window.scores, (window.id,)
    )


def readings(
    windows: Iterable[Window],
    min_samples: int,
    carries: MutableMapping[str, Carry],
    assess: Callable[[Carry, Window], Scores],
) -> Iterator[Reading]:
    """A reading for each window that is large enough, and for each run of smaller ones that is.

    The smaller ones wait in `carries`, so a slow segment alerts later but still alerts.
    """
    for window in windows:
        earlier = carries.pop(window.segment, None)
        if window.samples >= min_samples:
            yield reading_of(window)
        elif carry := _merged(earlier, window):
            if carry.tally.samples < min_samples:
                carries[window.segment] = carry
            else:
                scores, ids = assess(carry, window), tuple(carry.window_ids)
                yield Reading(
                    window.segment, carry.generation, carry.began, window.time, scores, ids
                )


def _merged(carry: Carry | None, window: Window) -> Carry | None:
    if window.tally is None:
        return carry
    origin = (window.origin.generation, window.origin.fingerprint)
    if carry is None or (carry.generation, carry.fingerprint) != origin:
        return Carry(*origin, window.began, [window.id], window.tally)
    ids = [*carry.window_ids, window.id][-_MAX_IDS:]
    return Carry(*origin, carry.began, ids, carry.tally + window.tally)
