"""Alerts, records that were not scored, and the audit list."""

from typing import Any

from pydantic import Field

from monitor.api.responses.base import Answer, Time
from monitor.api.responses.windows import PositionAnswer
from monitor.domain.alerts import AlertState


class AlertAnswer(Answer):
    id: int
    stream: str
    rule: str
    segment: str
    state: AlertState
    severity: str
    time: Time = Field(description="Of the first breach.")
    fired_at: Time | None
    resolved_at: Time | None
    value: float | None
    summary: str
    explanation: dict[str, Any]
    diagnosis: dict[str, Any] | None = Field(
        description="What changed, in plain words: the object that `explain --alert` prints."
    )


class RejectionAnswer(PositionAnswer):
    id: int
    stream: str = Field(description="Ends in `:labels` for a record of the label source.")
    time: Time
    cause: str
    detail: str


class GapAnswer(Answer):
    id: int
    stream: str
    time: Time
    partition: int
    start: int
    stop: int
    sampled_out: int = Field(description="Records passed over; 0 when the source dropped them all.")


class ActionAnswer(Answer):
    id: int
    time: Time
    actor: str
    action: str
    arguments: dict[str, Any]
