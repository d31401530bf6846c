"""What happened, and what was done about it."""

from typing import Annotated

from fastapi import APIRouter, Query

from monitor.api.context import TheContext
from monitor.api.pages import matching, page_of, row_of
from monitor.api.requests import AlertsQuery, Paged, PathId, RejectionsQuery, SwapsQuery
from monitor.api.responses.base import Page
from monitor.api.responses.events import ActionAnswer, AlertAnswer, GapAnswer, RejectionAnswer
from monitor.api.responses.swaps import OneSwapAnswer, SwapAnswer
from monitor.store.charts.listings import swap_is_for
from monitor.store.schema import tables
from monitor.store.swaps import from_row, last_arrival
from monitor.store.zoo import assignments

router = APIRouter(tags=["events"])


@router.get("/alerts")
def alerts(context: TheContext, asked: Annotated[AlertsQuery, Query()]) -> Page[AlertAnswer]:
    """The episodes that overlap the range, in the order of their first breach."""
    table, from_the_start = tables.alerts, asked.model_copy(update={"since": None})
    query = matching(
        table, from_the_start, state=asked.state, rule=asked.rule, segment=asked.segment
    )
    if asked.since:
        query = query.where(table.c.resolved_at.is_(None) | (table.c.resolved_at >= asked.since))
    return page_of(context, table, query, asked, AlertAnswer.model_validate)


@router.get("/alerts/{id}")
def alert(context: TheContext, id: PathId) -> AlertAnswer:
    return AlertAnswer.model_validate(row_of(context, tables.alerts, id))


@router.get("/swaps")
def swaps(context: TheContext, asked: Annotated[SwapsQuery, Query()]) -> Page[SwapAnswer]:
    """Decisions with their evidence, those that kept the model included."""
    query = matching(tables.swaps, asked, state=asked.state, phase=asked.phase)
    if asked.segment is not None:
        with context.database.read() as tx:
            query = query.where(swap_is_for(tx, asked.segment))
    return page_of(context, tables.swaps, query, asked, SwapAnswer.model_validate)


@router.get("/swaps/{id}")
def swap(context: TheContext, id: PathId) -> OneSwapAnswer:
    found = from_row(row_of(context, tables.swaps, id))
    with context.database.read() as tx:
        assignment = assignments.read(tx, found.stream)
        last = last_arrival(tx, assignment)
    served = assignment.served_by(found) if found.activated_at else ()
    is_undoable = last and last.id == id if found.segments is None else served
    rollback = {"segments": found.segments and served} if is_undoable else None
    return OneSwapAnswer.model_validate(vars(found) | {"rollback": rollback})


@router.get("/rejections")
def rejections(
    context: TheContext, asked: Annotated[RejectionsQuery, Query()]
) -> Page[RejectionAnswer]:
    """Records that could not be scored."""
    query = matching(tables.rejections, asked, cause=asked.cause)
    return page_of(context, tables.rejections, query, asked, RejectionAnswer.model_validate)


@router.get("/gaps")
def gaps(context: TheContext, asked: Annotated[Paged, Query()]) -> Page[GapAnswer]:
    """Offsets that the source dropped before they were read, or that sampling thinned out."""
    return page_of(
        context, tables.gaps, matching(tables.gaps, asked), asked, GapAnswer.model_validate
    )


@router.get("/audit")
def audit(context: TheContext, asked: Annotated[Paged, Query()]) -> Page[ActionAnswer]:
    """What operators did, here or on the command line."""
    query = matching(tables.actions, asked)
    return page_of(context, tables.actions, query, asked, ActionAnswer.model_validate)
