"""Whether there is a reason to score the zoo now, and on which windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.alerts.lifecycle import calls_for_selection, windows_to_select_on
from monitor.domain.alerts import Alert, Track
from monitor.domain.swaps import SELECTED, Phase, StreamState, Trigger
from monitor.domain.windows import Window
from monitor.runtime.stream import Stream
from monitor.store import alerts, streams, swaps, windows
from monitor.store.database import Transaction
from monitor.swaps.policy import carries_majority, is_cooling_down

_FEWEST_RECENT = 16
_MOST_RECENT = 10_000
_RECENT_PER_SEGMENT = 3
_NEWEST_WINDOWS = 3


@dataclass(frozen=True)
class Occasion:
    trigger: Trigger
    windows: Sequence[Window]
    alert: Alert | None = None


def find_occasion(
    tx: Transaction, stream: Stream, state: StreamState, now: datetime
) -> Occasion | None:
    policy = stream.settings.swap.policy
    busy = any(s.phase in (Phase.APPLYING, Phase.SHADOW) for s in swaps.unfinished(tx, stream.name))
    if policy.mode == "off" or state.pinned or busy:
        return None
    if state.selection_requested:
        return Occasion(Trigger.REQUEST, _newest(tx, stream))
    last = swaps.latest(tx, stream.name, set(Trigger) - {Trigger.WEIGHTS})
    if is_cooling_down(last, policy, now):
        return None
    return _firing(tx, stream, state) or _homeward(tx, stream, state)


def selecting_alerts(tx: Transaction, stream: Stream) -> list[Alert]:
    """The unresolved alerts of rules with `select_model`."""
    names = {rule.name for rule in stream.settings.rules if rule.select_model}
    return [alert for alert in alerts.unresolved(tx, stream.name) if alert.rule in names]


def _firing(tx: Transaction, stream: Stream, state: StreamState) -> Occasion | None:
    if not (open_alerts := selecting_alerts(tx, stream)):
        return None
    rules = {rule.name: rule for rule in stream.settings.built_rules}
    tracks = alerts.load_tracks(tx, stream.name, {alert.segment for alert in open_alerts})
    calling = [
        (alert, track)
        for alert in open_alerts
        if calls_for_selection(
            track := tracks.get((alert.rule, alert.segment), Track()),
            rules[alert.rule],
            state.generation,
        )
    ]
    segments = {alert.segment for alert, _ in calling}
    if not calling or not carries_majority(segments, _recent_sizes(tx, stream)):
        return None
    ids = {each for _, track in calling for each in windows_to_select_on(track)}
    newest_ids = sorted(ids)[-stream.settings.swap.max_samples :]
    return Occasion(Trigger.RULE, windows.by_id(tx, newest_ids), calling[0][0])


def _homeward(tx: Transaction, stream: Stream, state: StreamState) -> Occasion | None:
    """A model that the daemon chose may go on looking healthy after its shift has passed."""
    if not stream.settings.swap.return_home or state.model == stream.settings.model:
        return None
    arrival = swaps.that_activated(tx, stream.name, state.generation)
    if arrival is None or arrival.trigger not in SELECTED:
        return None
    newest = [w for w in _newest(tx, stream) if w.origin.generation == state.generation]
    enough = sum(window.samples for window in newest) >= stream.settings.window.policy.min_samples
    return Occasion(Trigger.HOME, newest) if enough else None


def _newest(tx: Transaction, stream: Stream) -> list[Window]:
    """A few windows' worth, and one of each segment as far as selection can read that much."""
    settings = stream.settings
    readable = settings.swap.max_samples // settings.window.policy.min_samples
    count = max(_NEWEST_WINDOWS, min(len(streams.known_segments(tx, stream.name)), readable))
    return windows.newest(tx, stream.name, count)


def _recent_sizes(tx: Transaction, stream: Stream) -> list[tuple[str, int]]:
    """Recent is long enough for every segment to have closed a few windows."""
    count = _RECENT_PER_SEGMENT * len(streams.known_segments(tx, stream.name))
    recent = windows.recent_sizes(tx, stream.name, min(max(count, _FEWEST_RECENT), _MOST_RECENT))
    return [(segment, samples) for _, segment, samples in recent]
