"""Turning a rule's track into alerts."""

from dataclasses import replace

from monitor.alerts.explanation import summarise
from monitor.alerts.lifecycle import Reading
from monitor.alerts.rules import Rule
from monitor.domain.alerts import Alert, AlertState, Track


def follow(
    alert: Alert | None, stream: str, rule: Rule, track: Track, reading: Reading
) -> Alert | None:
    """The open episode after a reading, or None if there is none or it never came to fire."""
    value = rule.value(reading.scores)
    if value is None:
        return alert
    if track.state is AlertState.INACTIVE:
        return None
    if track.state is AlertState.RESOLVED:
        return alert and replace(alert, state=track.state, resolved_at=reading.time)
    alert = alert or Alert(stream, rule.name, reading.segment, track.state, "", reading.time, "")
    if alert.value is None or rule.breached_by(value):
        alert = replace(alert, value=value, summary=summarise(rule, value), severity=rule.severity)
    if track.state is AlertState.FIRING and alert.fired_at is None:
        alert = replace(alert, state=track.state, fired_at=reading.time)
    return alert
