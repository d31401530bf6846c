"""Reading from the database what the outlook of a stream depends on."""

from collections import defaultdict
from datetime import datetime

from monitor.alerts.lifecycle import calls_for_selection, windows_to_select_on
from monitor.config.stream.settings import StreamSettings
from monitor.domain.alerts import Alert, AlertState, Track
from monitor.domain.swaps import StreamState
from monitor.store import alerts, intake, streams, swaps, windows
from monitor.store.database import Transaction
from monitor.store.intake import LAG_FRESH_FOR
from monitor.swaps.outlook import Circumstances, outlook
from monitor.swaps.traffic import Traffic, current_traffic

_FEWEST_RECENT = 64
_MOST_RECENT = 10_000
_RECENT_PER_SEGMENT = 4


def next_step(
    tx: Transaction, stream: str, settings: StreamSettings, now: datetime, models: int | None = None
) -> str | None:
    if (state := streams.find(tx, stream)) is None:
        return None
    at = circumstances(tx, state, settings, now)
    return outlook(at, settings.swap.policy, now, models).text


def circumstances(
    tx: Transaction, state: StreamState, settings: StreamSettings, now: datetime
) -> Circumstances:
    """Traffic is read only while a rule fires."""
    calling = _calling(tx, state.name, settings)
    traffic = read_traffic(tx, state.name, settings) if calling else Traffic({})
    return Circumstances(
        state=state,
        unfinished=swaps.unfinished(tx, state.name),
        last=swaps.cooling(tx, state.name),
        alerts=calling,
        firing=firing_windows(tx, state, settings, traffic) if calling else {},
        traffic=traffic,
        behind=behind(tx, state.name, settings, traffic.newest_time, now),
    )


def selecting_alerts(tx: Transaction, stream: str, settings: StreamSettings) -> list[Alert]:
    """The unresolved alerts of rules with `select_model`."""
    names = {rule.name for rule in settings.rules if rule.select_model}
    return [alert for alert in alerts.unresolved(tx, stream) if alert.rule in names]


def read_traffic(tx: Transaction, stream: str, settings: StreamSettings) -> Traffic:
    """Recent is long enough for every segment to have closed a few windows."""
    count = _RECENT_PER_SEGMENT * len(streams.known_segments(tx, stream))
    recent = windows.arrivals(tx, stream, min(max(count, _FEWEST_RECENT), _MOST_RECENT))
    return current_traffic(recent, settings.swap.max_lag)


def firing_windows(
    tx: Transaction, state: StreamState, settings: StreamSettings, traffic: Traffic
) -> dict[str, set[int]]:
    """For each segment that calls for a selection, the ids of the windows that breached."""
    calling = _calling(tx, state.name, settings)
    rules = {rule.name: rule for rule in settings.built_rules}
    tracks = alerts.load_tracks(tx, state.name, {a.segment for a in calling}) if calling else {}
    firing: dict[str, set[int]] = defaultdict(set)
    for alert in calling:
        track = tracks.get((alert.rule, alert.segment), Track())
        if calls_for_selection(track, rules[alert.rule], state.generation):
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


def _calling(tx: Transaction, stream: str, settings: StreamSettings) -> list[Alert]:
    unresolved = selecting_alerts(tx, stream, settings)
    return [alert for alert in unresolved if alert.state is AlertState.FIRING]
