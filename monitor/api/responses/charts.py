"""History, downsampled."""

from typing import Literal

from pydantic import Field

from monitor.api.responses.base import Answer, Time


class ContentsAnswer(Answer):
    first: Time | None
    last: Time | None
    signals: list[str]
    layers: list[str]
    models: list[str]


class ChartAnswer(Answer):
    since: Time
    until: Time
    step: int | None = Field(description="Seconds in a bucket; null when nothing is bucketed.")


class SummaryAnswer(Answer):
    min: float
    mean: float = Field(description="Weighted by samples.")
    max: float
    windows: int
    samples: int
    undersized: bool = Field(description="There were only undersized windows, which are noisy.")


class PointAnswer(SummaryAnswer):
    time: Time = Field(description="The bucket's start, or the window's time.")


class SeriesAnswer(ChartAnswer):
    signal: str
    layer: str | None
    points: list[PointAnswer]


class HeatMapAnswer(ChartAnswer):
    statistic: Literal["min", "mean", "max"]
    layers: list[str]
    times: list[Time]
    undersized: list[bool] = Field(description="For each time.")
    values: list[list[float | None]] = Field(description="For each layer, a value for each time.")


class ModelTimesAnswer(Answer):
    model: str
    times: list[Time] = Field(description="The buckets' starts, or the windows' times.")


class ModelsAnswer(ChartAnswer):
    items: list[ModelTimesAnswer]


class SegmentAnswer(SummaryAnswer):
    segment: str
    firing: list[str] = Field(description="The rules that fire on it now.")


class SegmentsAnswer(ChartAnswer):
    signal: str
    total: int = Field(description="How many there are before `limit`.")
    items: list[SegmentAnswer]


class TrafficPointAnswer(Answer):
    time: Time
    records: int
    samples: int
    rejected: int


class TrafficAnswer(ChartAnswer):
    points: list[TrafficPointAnswer]
