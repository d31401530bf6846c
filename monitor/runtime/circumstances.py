"""Reading from the database what the outlook of a stream, or of its segments, depends on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from monitor.alerts.lifecycle import calls_for_selection, windows_to_select_on
from monitor.config.stream.settings import StreamSettings
from monitor.domain.alerts import Alert, AlertState, Track
from monitor.domain.assignment import Assignment, in_words
from monitor.domain.swaps import StreamState, Swap
from monitor.domain.windows import Arrival
from monitor.store import alerts, intake, streams, swaps, windows
from monitor.store.database import Transaction
from monitor.store.intake import LAG_FRESH_FOR
from monitor.store.zoo import assignments
from monitor.swaps.outlook import Circumstances, outlook, waits_for
from monitor.swaps.traffic import Traffic, current_traffic, is_sending

_FEWEST_RECENT = 64
_MOST_RECENT = 10_000
_RECENT_PER_SEGMENT = 4
_OWN_RECENT = (8, 256)  # windows of one segment; the second if they are undersized
_SUMMED_UP = 32  # segments whose next steps stand for the stream's
_SAID = 3


def swaps_by_segment(tx: Transaction, stream: str, settings: StreamSettings) -> bool:
    return settings.swap.per_segment and streams.has_segments(tx, stream)


def next_step(
    tx: Transaction, stream: str, settings: StreamSettings, now: datetime, models: int | None = None
) -> str | None:
    if (state := streams.find(tx, stream)) is None:
        return None
    if not swaps_by_segment(tx, stream, settings):
        at = circumstances(tx, state, settings, now)
        return outlook(at, settings.swap.policy, now, models).text
    unfinished = swaps.unfinished(tx, stream)
    waiting = {text: swap for swap in unfinished if (text := waits_for(swap))}
    firing = {alert.segment for alert in calling_alerts(tx, stream, settings)}
    others = sorted(firing.difference(*(swap.segments or firing for swap in waiting.values())))
    whose = defaultdict(list)
    for segment, text in next_steps(tx, state, settings, others[:_SUMMED_UP], now, models).items():
        whose[text].append(segment)
    more = ", among others" if len(others) > _SUMMED_UP else ""
    said = [f"For {in_words(names)}{more}: {text}" for text, names in whose.items() if text]
    return "\n".join([*list(waiting)[:_SAID], *said[:_SAID]]) or None


def next_steps(
    tx: Transaction,
    state: StreamState,
    settings: StreamSettings,
    segments: Collection[str],
    now: datetime,
    models: int | None = None,
) -> dict[str, str | None]:
    """What the alerts of each of these segments lead to."""
    if not segments:
        return {}
    if not swaps_by_segment(tx, state.name, settings):
        return dict.fromkeys(segments, next_step(tx, state.name, settings, now, models))
    each = segment_circumstances(tx, assignments.of(tx, state, segments), settings, segments, now)
    policy = settings.swap.policy
    return {name: outlook(at, policy, now, models).text for name, at in each.items()}


def circumstances(
    tx: Transaction, state: StreamState, settings: StreamSettings, now: datetime
) -> Circumstances:
    """Traffic is read only while a rule fires."""
    calling = calling_alerts(tx, state.name, settings)
    traffic = read_traffic(tx, state.name, settings) if calling else Traffic({})
    return Circumstances(
        active=state.default,
        unfinished=swaps.unfinished(tx, state.name),
        last=swaps.cooling(tx, state.name),
        alerts=calling,
        firing=firing_windows(tx, Assignment(state), settings, traffic, calling),
        traffic=traffic,
        behind=behind(tx, state.name, settings, traffic.newest_time, now),
    )


def segment_circumstances(
    tx: Transaction,
    assignment: Assignment,
    settings: StreamSettings,
    segments: Collection[str],
    now: datetime,
) -> dict[str, Circumstances]:
    """Each segment as if it were the whole stream."""
    stream, wanted = assignment.stream.name, set(segments)
    calling = calling_alerts(tx, stream, settings, wanted)
    traffic = read_traffic(tx, stream, settings, wanted)
    firing = firing_windows(tx, assignment, settings, traffic, calling)
    unfinished = swaps_of(wanted, swaps.unfinished(tx, stream))
    cooling = swaps_of(wanted, swaps.cooling_since(tx, stream, now - settings.swap.cooldown))
    unread = behind(tx, stream, settings, traffic.newest_time, now)
    theirs = defaultdict(list)
    for alert in calling:
        theirs[alert.segment].append(alert)

    def of(name: str) -> Circumstances:
        own = traffic.by_segment.get(name)
        return Circumstances(
            active=assignment.of(name),
            unfinished=unfinished[name],
            last=cooling[name][-1] if cooling[name] else None,
            alerts=theirs[name],
            firing={name: firing[name]} if name in firing else {},
            traffic=Traffic({name: own} if own else {}),
            behind=unread,
            segment=name,
            has_own_pin=name in assignment.own and assignment.own[name].pinned,
        )

    return {name: of(name) for name in segments}


def swaps_of(segments: Collection[str], some: Iterable[Swap]) -> Mapping[str, Sequence[Swap]]:
    """For each segment, those of the swaps that are for it or for the whole stream."""
    found: dict[str, list[Swap]] = {name: [] for name in segments}
    for swap in some:
        for name in found if swap.segments is None else found.keys() & swap.segments:
            found[name].append(swap)
    return found


def selecting_alerts(
    tx: Transaction, stream: str, settings: StreamSettings, only: Collection[str] | None = None
) -> list[Alert]:
    """The unresolved alerts of rules with `select_model`."""
    names = {rule.name for rule in settings.rules if rule.select_model}
    return [alert for alert in alerts.unresolved(tx, stream, only) if alert.rule in names]


def calling_alerts(
    tx: Transaction, stream: str, settings: StreamSettings, only: Collection[str] | None = None
) -> list[Alert]:
    unresolved = selecting_alerts(tx, stream, settings, only)
    return [alert for alert in unresolved if alert.state is AlertState.FIRING]


def read_traffic(
    tx: Transaction, stream: str, settings: StreamSettings, only: Collection[str] | None = None
) -> Traffic:
    """Recent is long enough for every segment to have closed a few windows."""
    max_lag = settings.swap.max_lag
    if only is None:
        count = _RECENT_PER_SEGMENT * streams.count_segments(tx, stream)
        recent = windows.arrivals(tx, stream, min(max(count, _FEWEST_RECENT), _MOST_RECENT))
        return current_traffic(recent, max_lag)
    found = {name: _own_recent(tx, stream, settings, name) for name in only}
    for newest in windows.arrivals(tx, stream, 1):
        return Traffic({n: own for n, own in found.items() if is_sending(own, newest, max_lag)})
    return Traffic({})


def firing_windows(
    tx: Transaction,
    assignment: Assignment,
    settings: StreamSettings,
    traffic: Traffic,
    calling: Sequence[Alert],
) -> dict[str, set[int]]:
    """For each segment that calls for a selection, the ids of the windows that breached."""
    calling = [alert for alert in calling if alert.segment in traffic.by_segment]
    names, rules = {a.segment for a in calling}, {rule.name: rule for rule in settings.built_rules}
    tracks = alerts.load_tracks(tx, assignment.stream.name, names) if names else {}
    firing: dict[str, set[int]] = defaultdict(set)
    for alert in calling:
        track = tracks.get((alert.rule, alert.segment), Track())
        if calls_for_selection(track, rules[alert.rule], assignment.of(alert.segment).generation):
            breaching = set(windows_to_select_on(track))
            if traffic.describes_now(alert.segment, breaching, settings.swap.max_lag):
                firing[alert.segment] |= breaching
    return dict(firing)


def behind(
    tx: Transaction, stream: str, settings: StreamSettings, newest: datetime | None, now: datetime
) -> int | None:
    """Unread records, None if unknown, or 0 if the newest window is recent anyway."""
    if newest is None or now - newest <= settings.swap.max_lag:
        return 0
    return intake.lag(tx, stream, now - LAG_FRESH_FOR)


def _own_recent(tx: Transaction, stream: str, settings: StreamSettings, name: str) -> list[Arrival]:
    few, many = _OWN_RECENT
    own = windows.arrivals(tx, stream, few, segment=name)
    is_enough = sum(window.samples for window in own) >= few * settings.window.policy.min_samples
    return own if is_enough or len(own) < few else windows.arrivals(tx, stream, many, segment=name)
