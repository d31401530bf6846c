"""Windows as they were stored."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from monitor.api.context import TheContext
from monitor.api.pages import matching, page_of, row_of
from monitor.api.requests import PathId, PeakQuery, WindowsQuery
from monitor.api.responses.base import Page
from monitor.api.responses.windows import WindowAnswer, WindowDetailAnswer
from monitor.config.stream.settings import StreamSettings
from monitor.domain.records import Position
from monitor.store.charts import stretches
from monitor.store.database import Row
from monitor.store.schema import tables
from monitor.store.windows import from_row

router = APIRouter(tags=["history"])

# Positions are left out of lists: they can be most of a row.
_LISTED = [each for each in tables.windows.c if each.name in WindowAnswer.model_fields]


@router.get("/windows")
def windows(context: TheContext, asked: Annotated[WindowsQuery, Query()]) -> Page[WindowAnswer]:
    """The windows that retention has not yet removed."""
    _, settings = context.stream(asked.stream)
    query = matching(tables.windows, asked, segment=asked.segment, model=asked.model)
    return page_of(
        context,
        tables.windows,
        query.with_only_columns(*_LISTED),
        asked,
        lambda row: WindowAnswer(**_fields(row, settings)),
    )


@router.get("/windows/peak")
def peak_window(context: TheContext, asked: Annotated[PeakQuery, Query()]) -> WindowAnswer | None:
    """The window of the highest drift in the range, if retention has left any."""
    stream, settings = context.stream(asked.stream)
    stretch = stretches.Stretch(stream, asked.segment, asked.since, asked.until)
    with context.database.read() as tx:
        row = stretches.peak(tx, stretch, settings.window.policy.min_samples)
    return WindowAnswer(**_fields(row, settings)) if row else None


@router.get("/windows/{id}")
def window(context: TheContext, id: PathId) -> WindowDetailAnswer:
    """One window, with what moved most and where its records sit in the source."""
    row = row_of(context, tables.windows, id)
    stored = from_row(row)
    fields = _fields(row, context.stream(row.stream)[1]) | {
        "moved_layers": stored.scores.moved_layers,
        "moved_features": stored.scores.moved_features,
        "first": _place(stored.first),
        "spans": [{**_place(s.position), "start": s.start, "stop": s.stop} for s in stored.spans],
    }
    return WindowDetailAnswer(**fields)


def _fields(row: Row, settings: StreamSettings) -> dict[str, Any]:
    return {**row._asdict(), "undersized": row.samples < settings.window.policy.min_samples}


def _place(position: Position) -> dict[str, Any]:
    return {**vars(position), "file": str(position) if position.file else None}
