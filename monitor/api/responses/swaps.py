"""Swaps with their evidence."""

from pydantic import Field

from monitor.api.responses.base import Answer, Time
from monitor.domain.swaps import Phase, SwapState, Trigger


class CandidateAnswer(Answer):
    name: str
    version: str | None
    drift: float | None
    accuracy: float | None = Field(description="On its own validation data.")
    adjusted_drift: float | None
    p_value: float | None
    estimated_accuracy: float | None = Field(description="On these inputs.")
    excluded: str | None = Field(description="Why it could not be chosen.")


class EvidenceAnswer(Answer):
    strategy: str | None
    samples: int
    windows: list[int]
    candidates: list[CandidateAnswer]
    shadow: list[CandidateAnswer]
    probation: list[CandidateAnswer]
    probation_windows: list[int]


class StepAnswer(Answer):
    time: Time
    text: str


class SwapAnswer(Answer):
    id: int
    stream: str
    time: Time
    trigger: Trigger
    from_model: str
    from_version: str
    to_model: str
    to_version: str | None
    state: SwapState
    phase: Phase = Field(description="What it waits for. In `approval` it can be approved.")
    reason: str
    segments: list[str] | None = Field(description="Null for the whole stream.")
    joins: int | None = Field(description="The earlier swap whose decision these segments share.")
    generation: int | None
    activated_at: Time | None
    alert_id: int | None
    undoes: int | None
    problem: str | None = Field(description="What holds it up, such as the target's last error.")
    evidence: EvidenceAnswer
    steps: list[StepAnswer]


class RollbackAnswer(Answer):
    segments: list[str] | None = Field(description="Where it still serves; null for the stream.")


class OneSwapAnswer(SwapAnswer):
    rollback: RollbackAnswer | None = Field(
        None, description="The body with which `actions/rollback` is about this swap, if any is."
    )
