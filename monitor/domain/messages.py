"""What the outbox delivers to people and to other systems."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class Event(StrEnum):
    ALERT_FIRING = "alert.firing"
    ALERT_RESOLVED = "alert.resolved"
    SWAP_KEPT = "swap.kept"
    SWAP_RECOMMENDED = "swap.recommended"
    SWAP_PENDING = "swap.pending"
    SWAP_ACTIVE = "swap.active"
    SWAP_FAILED = "swap.failed"
    SWAP_ROLLED_BACK = "swap.rolled_back"
    SWAP_INCONCLUSIVE = "swap.inconclusive"
    TEST = "test"


@dataclass(frozen=True)
class Message:
    """One notification. `title` and `text` are plain text and may hold any segment's name."""

    id: str  # the same on every retry
    event: Event
    time: datetime
    stream: str
    title: str
    text: str
    severity: str = "warning"
    rule: str | None = None
    segment: str | None = None
    since: datetime | None = None  # when the alert began to fire
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    link: str | None = None  # to its page on the dashboard

    @property
    def alerts(self) -> dict[int, str]:
        """The segment of each alert that it says is firing or resolved, by the alert's id."""
        if self.event not in (Event.ALERT_FIRING, Event.ALERT_RESOLVED):
            return {}
        lone = {"alert_id": self.details.get("alert_id"), "segment": self.segment}
        return {each["alert_id"]: each["segment"] for each in self.details.get("alerts", [lone])}


def notifier_destination(name: str) -> str:
    return f"notify:{name}"


def publish_destination(stream: str) -> str:
    return f"publish:{stream}"
