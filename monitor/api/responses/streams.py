"""How a stream stands: its status, rules and zoo."""

from typing import Literal

from pydantic import Field

from monitor.api.responses.base import Answer, Time
from monitor.api.responses.swaps import SwapAnswer
from monitor.domain.health import HealthState, Obstacle
from monitor.domain.signals import Direction, Family, Scale
from monitor.health.facts import BaselineState


class HealthProblemAnswer(Answer):
    cause: Obstacle
    text: str
    since: Time
    has_lasted: bool = Field(description="Whether it is old enough to make the stream fail.")


class StreamStatusAnswer(Answer):
    stream: str
    health: HealthState
    problems: list[HealthProblemAnswer] = Field(
        description="Why the health is not ok, oldest first."
    )
    active_model: str = Field(description="The default model.")
    segment_models: dict[str, str] = Field(description="For the segments that have another.")
    model_version: str | None = Field(description="Null before the first run.")
    generation: int
    mode: str
    per_segment: bool
    pinned: bool
    pinned_segments: list[str]
    baseline: BaselineState
    drift: float | None = Field(description="Of the newest window.")
    last_window_at: Time | None
    last_read_at: Time | None
    records: int
    samples: int
    rejected_records: int
    rejected_rows: int = Field(description="Rows left out of records whose other rows counted.")
    sampled_out_records: int
    lost_records: int
    lag: int | None = Field(description="Unread records.")
    segments: int
    segments_overflowed: bool
    firing_alerts: int
    awaiting_approval: int | None = Field(description="The swap's id.")
    next_step: str | None = Field(description="What a firing rule or a waiting swap leads to.")
    silenced: dict[str, Time]
    quarantined: dict[str, Time]
    segment_quarantines: dict[str, dict[str, Time]]
    controller: str | None = Field(description="The host that holds the lease.")


class RuleAnswer(Answer):
    name: str
    signal: str
    layer: str | None
    above: float | None
    below: float | None
    false_alarms: str | None = Field(description="The budget of a rule without a threshold.")
    judges: str = Field(description="The `signal` of its series: under a budget, a p-value.")
    limit: float = Field(description="The threshold, or the p-value under which evidence grows.")
    for_windows: int
    resolve_at: float | None
    resolve_windows: int
    select_model: bool
    severity: str
    silenced_until: Time | None


class SilenceAnswer(Answer):
    rule: str = Field(description="A rule, or a built-in alert.")
    segment: str | None = Field(description="Null for every segment.")
    until: Time


class SignalAnswer(Answer):
    name: str
    label: str
    subject: str = Field(description="Those of `stream` are read by the clock, and not stored.")
    worse: Direction
    scale: Scale
    min: float
    max: float | None
    needs: list[str] = Field(description="What must be there for it to have a value.")
    family: Family | None = Field(description="The signals of a family share a chart.")


class BaselineAnswer(Answer):
    segment: str
    time: Time
    samples: int
    labelled: bool


class StoredBaselineAnswer(BaselineAnswer):
    id: str
    model: str
    state: Literal["current", "earlier"]
    stale: bool = Field(description="Of the active model, but for other weights or settings.")


class ModelAnswer(Answer):
    name: str
    active: bool = Field(description="Whether it is the default, or serves the `segment`.")
    version: str | None = Field(description="Known for the active model.")
    factory: str
    weights: str | None = Field(description="The file's name.")
    accuracy: float | None = Field(description="The manifest's, or else its baseline's.")
    classes: int | None
    baseline: BaselineState
    baselines: list[BaselineAnswer]
    quarantined_until: Time | None
    arrival: SwapAnswer | None = Field(
        description="Of the model that took over last: its swap, which a rollback undoes."
    )
