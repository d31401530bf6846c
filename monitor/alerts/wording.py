"""What a message says of an alert, in the order in which a person needs it."""

from collections.abc import Sequence
from typing import Any

from monitor.alerts.explanation import sentences
from monitor.diagnosis.summary import headline
from monitor.domain.alerts import Alert


def in_reading_order(alert: Alert, steps: Sequence[str], link: str) -> list[str]:
    """What happened and how much it hurts, what to do, and then the scores."""
    if (diagnosis := alert.diagnosis) is None:
        ask = f"To see what changed, run: drift-monitor explain --alert {alert.id}"
        return [*cause_of(alert), *steps, *[ask] * ("windows" in alert.explanation), link]
    advice = [diagnosis["advice"]] if diagnosis["advice"] else []
    return [diagnosis["summary"], *advice, *steps, link, "", *diagnosis["notes"], *cause_of(alert)]


def in_hindsight(alert: Alert) -> list[str]:
    told = headline(alert.diagnosis)
    return [f"While it fired: {f'{told}; ' if told else ''}{alert.summary}"]


def title_ending(alert: Alert) -> str:
    told = headline(alert.diagnosis)
    return f": {told}" if told else ""


def cause_of(alert: Alert) -> list[str]:
    return [f"{alert.rule}: {alert.summary}", *sentences(alert.explanation)]


def details_of(alert: Alert) -> dict[str, Any]:
    """The places of the examples are left out, as they would be most of a message."""
    diagnosis = alert.diagnosis and {k: v for k, v in alert.diagnosis.items() if k != "examples"}
    return {"alert_id": alert.id, "value": alert.value, **alert.explanation, "diagnosis": diagnosis}
