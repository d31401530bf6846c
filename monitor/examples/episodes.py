"""Which stored windows belong to an alert, and which show how things were before it."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from monitor.config.stream.settings import StreamSettings
from monitor.domain.alerts import Alert, Builtin
from monitor.domain.swaps import Swap, SwapState
from monitor.domain.windows import Window
from monitor.store import alerts, swaps
from monitor.store.charts import stretches
from monitor.store.charts.stretches import Stretch
from monitor.store.database import Transaction

_CONSEQUENCES = (Builtin.RETRAINING_NEEDED, Builtin.MODEL_ADAPTED, Builtin.MODEL_UNREADABLE)
_REACH = 64  # windows that are looked through, at the end of an episode or before it
_USUAL_WINDOWS = 8


def of_alert(tx: Transaction, settings: StreamSettings, alert: Alert) -> Stretch | None:
    """From the first shifted window to the last. None for an alert that is not about inputs."""
    if alert.rule in _CONSEQUENCES:
        cause = cause_of(tx, alert)
        return of_alert(tx, settings, cause) if cause else None
    rule = next((each for each in settings.built_rules if each.name == alert.rule), None)
    if "began" not in alert.explanation and (rule is None or rule.watches_health):
        return None
    whole = Stretch(alert.stream, alert.segment, since=alert.time, until=alert.resolved_at)
    if "began" in alert.explanation:
        whole = replace(whole, since=None, began=_began(alert))
    if alert.resolved_at and rule:
        # The windows that resolved the alert are not shifted.
        for window in stretches.newest(tx, whole, _REACH):
            value = rule.value(window.scores)
            if value is not None and not rule.recovered_at(value):
                return replace(whole, until=window.time, last_id=window.id)
    return whole


def of_window(window: Window) -> Stretch:
    time = window.time
    return Stretch(window.stream, window.segment, time, time, first_id=window.id, last_id=window.id)


def before(tx: Transaction, stretch: Stretch) -> list[Window]:
    """The segment's calmer windows from before the stretch and any alert then, newest first."""
    if (first := stretches.oldest(tx, stretch)) is None:
        return []
    earlier = Stretch(first.stream, first.segment, until=first.time, last_id=first.id - 1)
    for row in stretches.alerts_up_to(tx, first.stream, first.segment, first.time, _REACH):
        alert = alerts.from_row(row)
        end = earlier.until or first.time
        if "began" in alert.explanation and (alert.resolved_at or end) >= end:
            onset = stretches.oldest(tx, Stretch(first.stream, first.segment, began=_began(alert)))
            if onset and onset.time <= end:
                earlier = replace(earlier, until=onset.time, last_id=onset.id - 1)
    return _calmer(stretches.newest(tx, earlier, _REACH))[:_USUAL_WINDOWS]


def fix_for(tx: Transaction, alert: Alert) -> Swap | None:
    """The decision that answers an alert, also one made for another segment that fired with it."""
    if alert.fired_at is None:
        return None
    found = map(swaps.from_row, stretches.decisions_during(tx, alert, _REACH))
    # A later look that kept the model does not replace the swap that came of the alert.
    return max(found, key=lambda swap: (swap.state is not SwapState.KEPT, swap.id), default=None)


def cause_of(tx: Transaction, alert: Alert) -> Alert | None:
    """For an alert that follows from a shift, the last one on its segment's windows, or on any."""
    if alert.rule not in _CONSEQUENCES:
        return None
    if alert.segment:
        rows = stretches.alerts_up_to(tx, alert.stream, alert.segment, alert.time, _REACH)
        for own in map(alerts.from_row, rows):
            if own.id < alert.id and "began" in own.explanation and own.rule not in _CONSEQUENCES:
                return own
    row = stretches.last_explained(tx, alert.stream, alert.id)
    return alerts.from_row(row) if row else None


def _began(alert: Alert) -> datetime:
    return datetime.fromisoformat(alert.explanation["began"])


def _calmer(windows: Sequence[Window]) -> list[Window]:
    """The lower half by drift, since a gradual shift has set in before its alert begins."""
    drifts = [window.scores.drift or 0.0 for window in windows]
    middle = statistics.median(drifts or [0.0])
    return [window for window, drift in zip(windows, drifts, strict=True) if drift <= middle]
