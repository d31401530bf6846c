"""What the database says around an alert: its windows, its onset, other segments, precedents."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from monitor.config.stream.settings import StreamSettings
from monitor.diagnosis import history
from monitor.diagnosis.history import Onset
from monitor.diagnosis.summary import Diagnosis, OtherSegments
from monitor.domain.alerts import Alert
from monitor.domain.records import NO_SEGMENT
from monitor.domain.signals import Signal
from monitor.domain.windows import Window
from monitor.examples import episodes
from monitor.store import alerts, streams, windows
from monitor.store.charts import stretches
from monitor.store.database import Transaction
from monitor.store.health import coverage

_REACH = 64  # windows
_REMEMBERED = 200  # earlier alerts
_COMPARED = 8  # of those that look alike


def windows_behind(tx: Transaction, settings: StreamSettings, alert: Alert) -> list[Window]:
    """Those that made it fire, oldest first, as far as one model measured them."""
    found = windows.by_id(tx, alert.explanation.get("windows", ()))
    if not found and (stretch := episodes.of_alert(tx, settings, alert)):
        if "began" in alert.explanation and alert.fired_at:
            stretch = replace(stretch, until=alert.fired_at, last_id=None)
        found = stretches.newest(tx, stretch, _REACH)[::-1]
    return [window for window in found if window.origin == found[-1].origin]


def whole_episode(
    tx: Transaction, settings: StreamSettings, alert: Alert, last: Window
) -> list[Window]:
    """Its newest windows, oldest first, as far as the model of `last` measured them."""
    stretch = episodes.of_alert(tx, settings, alert)
    found = stretches.newest(tx, stretch, _REACH)[::-1] if stretch else []
    return [window for window in found if window.origin == last.origin]


def began(alert: Alert) -> datetime:
    text = alert.explanation.get("began")
    return datetime.fromisoformat(text) if text else alert.time


def in_context(
    tx: Transaction, settings: StreamSettings, alert: Alert, last: Window, diagnosis: Diagnosis
) -> Diagnosis:
    earlier = alerts.diagnosed_before(tx, alert, _REMEMBERED)
    alike = history.lookalikes(alert, diagnosis.changes, earlier)[:_COMPARED]
    return replace(
        diagnosis,
        onset=_onset(windows.leading_up_to(tx, last, _REACH)[::-1], settings),
        segments=_other_segments(tx, settings, alert),
        resembles=history.precedent(alert, [(each, episodes.fix_for(tx, each)) for each in alike]),
    )


def _onset(run: Sequence[Window], settings: StreamSettings) -> Onset | None:
    least, origin = settings.window.policy.min_samples, run[-1].origin
    scores = [each.scores for each in run if each.origin == origin and each.samples >= least]
    drifts = (each.value(Signal.ADJUSTED_DRIFT) or each.drift for each in scores)
    return history.onset([drift for drift in drifts if drift is not None])


def _other_segments(
    tx: Transaction, settings: StreamSettings, alert: Alert
) -> OtherSegments | None:
    others = streams.known_segments(tx, alert.stream) - {alert.segment}
    rule = next((each for each in settings.built_rules if each.name == alert.rule), None)
    if not others or alert.segment == NO_SEGMENT or rule is None:
        return None
    start = began(alert)
    affected = others & alerts.segments_alongside(tx, alert, start)
    # A window that ended just after the shift began could not have shown it.
    latest = coverage.judged_since(tx, alert.stream, start + (alert.time - start) / 2)
    values = {name: rule.value(scores) for name, scores in latest.items()}
    # Under a budget, evidence may be gathering on a segment that has no alert yet.
    calm = {
        name for name, value in values.items() if value is not None and not rule.breached_by(value)
    }
    normal = (others - affected) & (set(latest) if rule.layer else calm)  # layers are not read here
    return OtherSegments(len(affected), len(normal), len(others) - len(affected) - len(normal))
