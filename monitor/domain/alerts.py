"""Alerts, and the state that a rule keeps between windows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

EVERY_SEGMENT = ""


class AlertState(StrEnum):
    INACTIVE = "inactive"  # never stored as an alert
    PENDING = "pending"
    FIRING = "firing"
    RESOLVED = "resolved"


class Builtin(StrEnum):
    """Alerts that the daemon raises without a rule."""

    STREAM_UNHEALTHY = "stream-unhealthy"
    RETRAINING_NEEDED = "retraining-needed"
    MODEL_ADAPTED = "model-adapted"
    MODEL_UNREADABLE = "model-unreadable"
    TARGET_DIFFERS = "target-differs"
    SWAP_FAILED = "swap-failed"
    BASELINE_MISSING = "baseline-missing"
    SEGMENT_STOPPED = "segment-stopped"


@dataclass(frozen=True)
class Track:
    """Where one rule stands on one segment."""

    state: AlertState = AlertState.INACTIVE
    generation: int = 0
    streak: int = 0  # breaching windows of this generation
    calm: int = 0  # healthy windows in a row, while firing
    evidence: float = 0.0  # of a rule with a false-alarm budget
    since: datetime | None = None  # when the shift began
    windows: tuple[tuple[int, ...], ...] = ()  # ids behind each of the latest breaches


@dataclass(frozen=True)
class Alert:
    """One episode of one rule on one segment."""

    stream: str
    rule: str
    segment: str
    state: AlertState
    severity: str
    time: datetime  # of the first breach
    summary: str
    fired_at: datetime | None = None
    resolved_at: datetime | None = None
    value: float | None = None
    explanation: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    notified: bool = False
    id: int = 0  # given by the database
    diagnosis: Mapping[str, Any] | None = None  # JSON values, added soon after it fires
    diagnosis_due: bool = False


@dataclass(frozen=True)
class SilencePeriod:
    """A time for which a rule, or a built-in alert, notifies nobody."""

    rule: str
    segment: str  # or EVERY_SEGMENT
    until: datetime


def is_covered(silences: Iterable[SilencePeriod], rule: str, segment: str) -> bool:
    return any(each.rule == rule and each.segment in (EVERY_SEGMENT, segment) for each in silences)


@dataclass(frozen=True)
class Rhythm:
    """How a segment's records arrive. The numbers are seconds on the stream's own clock."""

    arrived_at: datetime  # of the newest record
    first: float
    last: float
    pause: float  # the longest of late
