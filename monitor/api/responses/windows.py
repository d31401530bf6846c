"""Windows, and where their records sit in the source."""

from pydantic import Field

from monitor.api.responses.base import Answer, Time


class WindowAnswer(Answer):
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


class PositionAnswer(Answer):
    partition: int
    offset: int
    file: str | None


class SpanAnswer(PositionAnswer):
    start: int
    stop: int


class WindowDetailAnswer(WindowAnswer):
    moved_layers: dict[str, float]
    moved_features: dict[str, float]
    first: PositionAnswer
    spans: list[SpanAnswer] = Field(
        description="The samples taken from each of its newest records."
    )
