"""What the API answers. These names are public: add to them, and change none."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

from monitor.domain.alerts import AlertState
from monitor.domain.swaps import Phase, SwapState, Trigger
from monitor.domain.time import format_time
from monitor.health.status import BaselineState

Time = Annotated[
    datetime,
    PlainSerializer(format_time),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Item = TypeVar("Item")


class Answer(BaseModel):
    model_config = ConfigDict(from_attributes=True, protected_namespaces=())


class Items(Answer, Generic[Item]):
    items: list[Item]


class Page(Items[Item], Generic[Item]):
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Probe(Answer):
    ok: bool
    problems: dict[str, str] = Field(description="Empty unless the caller may read.")


class About(Answer):
    version: str
    time: Time
    tokens: bool = Field(description="Whether requests need a token.")
    may_act: bool = Field(description="Whether this caller may take actions.")
    streams: list[str]
    problems: dict[str, str] = Field(description="What keeps this replica from being ready.")


class StreamStatus(Answer):
    stream: str
    active_model: str
    model_version: str | None = Field(description="Null before the first run.")
    generation: int
    mode: str
    pinned: bool
    baseline: BaselineState
    drift: float | None = Field(description="Of the newest window.")
    last_window_at: Time | None
    last_read_at: Time | None
    records: int
    samples: int
    rejected_records: int
    sampled_out_records: int
    lost_records: int
    lag: int | None = Field(description="Unread records.")
    segments: int
    segments_overflowed: bool
    firing_alerts: int
    awaiting_approval: int | None = Field(description="The swap's id.")
    silenced: dict[str, Time]
    quarantined: dict[str, Time]
    controller: str | None = Field(description="The host that holds the lease.")


class Rule(Answer):
    name: str
    signal: str
    layer: str | None
    above: float | None
    below: float | None
    false_alarms: str | None = Field(description="The budget of a rule without a threshold.")
    for_windows: int
    resolve_at: float | None
    resolve_windows: int
    select_model: bool
    severity: str
    silenced_until: Time | None


class Baseline(Answer):
    segment: str
    time: Time
    samples: int
    labelled: bool


class Model(Answer):
    name: str
    active: bool
    version: str | None = Field(description="Known for the active model.")
    factory: str
    weights: str | None = Field(description="The file's name.")
    accuracy: float | None
    classes: int | None
    baseline: BaselineState
    baselines: list[Baseline]
    quarantined_until: Time | None


class Backlog(Answer):
    destination: str
    messages: int
    oldest: Time
    attempts: int = Field(description="Of the message tried most.")
    error: str | None


class Window(Answer):
    id: int
    stream: str
    segment: str
    began: Time
    time: Time
    model: str
    model_version: str
    generation: int
    metric: str
    samples: int
    undersized: bool
    drift: float | None
    signals: dict[str, float | None]
    layers: dict[str, float | None]


class Position(Answer):
    partition: int
    offset: int
    file: str | None


class Span(Position):
    start: int
    stop: int


class WindowDetail(Window):
    moved_layers: dict[str, float]
    moved_features: dict[str, float]
    first: Position
    spans: list[Span] = Field(description="The samples taken from each of its newest records.")


class Contents(Answer):
    first: Time | None
    last: Time | None
    signals: list[str]
    layers: list[str]
    models: list[str]


class Chart(Answer):
    since: Time
    until: Time
    step: int | None = Field(description="Seconds in a bucket; null when nothing is bucketed.")


class Summary(Answer):
    min: float
    mean: float = Field(description="Weighted by samples.")
    max: float
    windows: int
    samples: int
    undersized: bool = Field(description="There were only undersized windows, which are noisy.")


class Point(Summary):
    time: Time = Field(description="The bucket's start, or the window's time.")


class Series(Chart):
    signal: str
    layer: str | None
    points: list[Point]


class HeatMap(Chart):
    statistic: Literal["min", "mean", "max"]
    layers: list[str]
    times: list[Time]
    undersized: list[bool] = Field(description="For each time.")
    values: list[list[float | None]] = Field(description="For each layer, a value for each time.")


class Segment(Summary):
    segment: str
    firing: list[str] = Field(description="The rules that fire on it now.")


class Segments(Chart):
    signal: str
    total: int = Field(description="How many there are before `limit`.")
    items: list[Segment]


class TrafficPoint(Answer):
    time: Time
    records: int
    samples: int
    rejected: int


class Traffic(Chart):
    points: list[TrafficPoint]


class Alert(Answer):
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


class Candidate(Answer):
    name: str
    version: str | None
    drift: float | None
    accuracy: float | None = Field(description="On its own validation data.")
    adjusted_drift: float | None
    p_value: float | None
    estimated_accuracy: float | None = Field(description="On these inputs.")
    excluded: str | None = Field(description="Why it could not be chosen.")


class Evidence(Answer):
    strategy: str | None
    samples: int
    windows: list[int]
    candidates: list[Candidate]
    shadow: list[Candidate]
    probation: list[Candidate]
    probation_windows: list[int]


class Step(Answer):
    time: Time
    text: str


class Swap(Answer):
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
    generation: int | None
    activated_at: Time | None
    alert_id: int | None
    undoes: int | None
    evidence: Evidence
    steps: list[Step]


class Rejection(Position):
    id: int
    stream: str = Field(description="Ends in `:labels` for a record of the label source.")
    time: Time
    cause: str
    detail: str


class Gap(Answer):
    id: int
    stream: str
    time: Time
    partition: int
    start: int
    stop: int
    sampled_out: int = Field(description="Records passed over; 0 when the source dropped them all.")


class Action(Answer):
    id: int
    time: Time
    actor: str
    action: str
    arguments: dict[str, Any]


class Outcome(Answer):
    swap: Swap | None = Field(description="The swap that the action began or moved on.")


class Received(Answer):
    records: int
