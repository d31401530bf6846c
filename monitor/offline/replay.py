"""What rules would have made of stored history."""

from collections import Counter
from collections.abc import Iterable, Sequence

from monitor.alerts.episodes import follow
from monitor.alerts.lifecycle import Pace, advance
from monitor.alerts.readings import reading_of
from monitor.alerts.rules import Rule
from monitor.domain.alerts import Alert, AlertState, Track
from monitor.domain.windows import Window


def replay(
    rules: Sequence[Rule], windows: Iterable[Window], min_samples: int, *, per_segment: bool = False
) -> list[Alert]:
    """The episodes that would have fired, oldest first.

    Undersized windows are passed over, since their moments are not kept. The swaps are those
    that really happened.
    """
    tracks: dict[tuple[str, str], Track] = {}
    unresolved: dict[tuple[str, str], Alert] = {}
    resolved: list[Alert] = []
    pace, generations = Pace(), Counter[str | None]()
    for window in windows:
        whose = window.segment if per_segment else None
        generation = generations[whose] = max(generations[whose], window.origin.generation)
        if window.samples < min_samples or window.origin.generation < generation:
            continue
        reading = reading_of(window)
        pace.note(reading.time)
        for rule in rules:
            key = (rule.name, window.segment)
            track = tracks[key] = advance(tracks.get(key, Track()), rule, reading, pace)
            alert = follow(unresolved.pop(key, None), window.stream, rule, track, reading)
            if alert and alert.state is AlertState.RESOLVED:
                resolved.append(alert)
            elif alert:
                unresolved[key] = alert
    fired = [alert for alert in (*resolved, *unresolved.values()) if alert.fired_at]
    return sorted(fired, key=lambda alert: alert.time)
