"""Query strings and bodies. An unknown field is an error, so a typo cannot pass for a filter."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from fastapi import Path
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    StringConstraints,
    model_validator,
)

from monitor.domain.alerts import AlertState
from monitor.domain.errors import Cause
from monitor.domain.swaps import Phase, SwapState
from monitor.domain.time import parse_duration
from monitor.runtime.clock import utc_now
from monitor.store.charts.listings import Place

MAX_PAGE = 1000
MAX_POINTS = 2000
MAX_HEAT_MAP_POINTS = 500
MAX_LABELLED_RECORDS = 10_000
MAX_NAMED_SEGMENTS = 20_000  # as many as a stream can have

_MAX_ID = 2**63 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def _instant(direction: int) -> Callable[[Any], datetime]:
    def parse(value: Any) -> datetime:
        text = str(value).strip()
        try:
            if not isinstance(value, str):  # 20300101 could be a date or a count of seconds
                raise ValueError
            if text.endswith(tuple("smhdw")):
                return utc_now() + direction * parse_duration(text)
            # The + of an offset that was not escaped arrives as a space.
            time = datetime.fromisoformat(re.sub(r"(:\d\d(\.\d+)?) (?=\d\d)", r"\1+", text.upper()))
        except ValueError:
            raise ValueError(
                "write a time like 2030-01-31T12:00:00Z, or a duration like 2h"
            ) from None
        if not 1900 <= time.year < 3000:
            raise ValueError("use a year from 1900 to 2999")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

    return parse


Past = Annotated[datetime, BeforeValidator(_instant(-1))]
Future = Annotated[datetime, BeforeValidator(_instant(+1))]
Name = Annotated[str, StringConstraints(max_length=1024)]
SignalName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Statistic = Literal["min", "mean", "max"]
PathId = Annotated[int, Path(ge=1, le=_MAX_ID)]


def cursor_of(place: Place) -> str:
    time, row_id = place
    return f"{(time - _EPOCH) // _MICROSECOND}_{row_id}"


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())


class InStream(Fields):
    stream: Name | None = Field(None, description="May be left out when there is only one.")


class InRange(InStream):
    since: Past | None = Field(None, description="ISO 8601, or a duration ago. Included.")
    until: Past | None = Field(None, description="ISO 8601, or a duration ago. Included.")

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is later than until")
        return self


class Paged(InRange):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    order: Literal["newest", "oldest"] = "newest"
    cursor: str | None = Field(
        None, pattern=r"^-?[0-9]{1,16}_[0-9]{1,18}$", description="The last page's `next`."
    )

    @property
    def after(self) -> Place | None:
        if self.cursor is None:
            return None
        microseconds, row_id = map(int, self.cursor.split("_"))
        return _EPOCH + microseconds * _MICROSECOND, row_id


class Filtered(InRange):
    segment: Name | None = Field(None, description="Empty for the records that name none.")
    model: Name | None = None


class WindowsQuery(Paged, Filtered):
    pass


class PeakQuery(InRange):
    segment: Name | None = Field(None, description="Empty for the records that name none.")


class ZooQuery(InStream):
    segment: Name | None = Field(None, description="As this segment sees it.")


class LabellingQuery(Fields):
    limit: int = Field(48, ge=1, le=100)


class AlertsQuery(Paged):
    state: list[AlertState] = Field([], max_length=8, description="May be repeated.")
    rule: Name | None = None
    segment: list[Name] = Field(
        [], max_length=8, description="May be repeated. Empty for alerts of the whole stream."
    )


class SwapsQuery(Paged):
    state: list[SwapState] = Field([], max_length=8, description="May be repeated.")
    phase: list[Phase] = Field([], max_length=8, description="May be repeated.")
    segment: Name | None = Field(None, description="Those that name it, or the whole stream.")


class RejectionsQuery(Paged):
    cause: Cause | None = None


class SeriesQuery(Filtered):
    signal: SignalName = "drift"
    layer: Name | None = Field(None, description="The drift of this layer alone.")
    points: int = Field(500, ge=2, le=MAX_POINTS, description="At most this many.")

    @model_validator(mode="after")
    def _layers_have_only_drift(self) -> Self:
        if self.layer is not None and self.signal != "drift":
            raise ValueError("layer goes with signal=drift")
        return self


class HeatMapQuery(Filtered):
    statistic: Statistic = "max"
    points: int = Field(200, ge=2, le=MAX_HEAT_MAP_POINTS, description="At most this many.")


class ModelsQuery(PeakQuery):
    points: int = Field(500, ge=2, le=MAX_POINTS, description="At most this many for each.")


class SegmentsQuery(InRange):
    signal: SignalName = "drift"
    model: Name | None = None
    by: Statistic = "max"
    order: Literal["highest", "lowest"] = "highest"
    search: Name = Field("", description="Only segments whose name holds this, in any case.")
    limit: int = Field(100, ge=1, le=MAX_PAGE)


class TrafficQuery(InRange):
    points: int = Field(200, ge=2, le=MAX_POINTS, description="At most this many.")


class SwapAction(Fields):
    generation: Annotated[StrictInt, Field(ge=0)] | None = Field(
        None, description="As `status` showed it. If the stream has moved on, the answer is 409."
    )


class Approval(SwapAction):
    swap: int = Field(ge=1, le=_MAX_ID, strict=True)


class SegmentAction(SwapAction):
    segments: list[Annotated[str, StringConstraints(max_length=1000)]] | None = Field(
        None,
        min_length=1,
        max_length=MAX_NAMED_SEGMENTS,
        description="Only for these; needs `swap.per_segment`. The whole stream, if left out.",
    )
    segment: Name | None = Field(None, description="Short for one of `segments`.")

    @property
    def named(self) -> list[str]:
        return [*(self.segments or ()), *filter(None, [self.segment])]


class Choice(SegmentAction):
    model: Name


class Pin(SegmentAction):
    model: Name | None = Field(None, description="The active model, if left out.")


class Silence(Fields):
    rule: Name
    until: Future = Field(description="ISO 8601, or a duration from now. `0s` lifts a silence.")
    segment: Name | None = Field(None, description="Every segment, if left out.")


class Retirement(Fields):
    segments: list[Name] = Field(min_length=1, max_length=MAX_PAGE)


class Restoration(Fields):
    baseline: Name = Field(description="The id of an earlier baseline.")


RecordId = Annotated[str, StringConstraints(min_length=1, max_length=200)]
ClassIndex = Annotated[StrictInt, Field(ge=0, lt=2**31)]


class Labels(Fields):
    labels: dict[RecordId, Annotated[list[ClassIndex], Field(min_length=1)]] = Field(
        max_length=MAX_LABELLED_RECORDS,
        description="For each record's `id`, a class index for each of its samples. For an "
        "example's `id`, one.",
    )
