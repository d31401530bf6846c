"""Noticing, in one cheap statement, which streams may have work for the controller."""

from collections.abc import Hashable
from typing import NamedTuple

import sqlalchemy as sa

from monitor.domain.alerts import AlertState
from monitor.domain.swaps import Phase
from monitor.store.database import Transaction
from monitor.store.schema.tables import (
    actions,
    alerts,
    baselines,
    labels,
    outbox,
    streams,
    swaps,
    tasks,
    windows,
)


def _has(table: sa.Table, condition: sa.ColumnElement[bool]) -> sa.Exists:
    return sa.exists().where(table.c.stream == streams.c.name, condition)


_NEWEST_LABEL = sa.select(sa.func.max(labels.c.time)).where(labels.c.stream == streams.c.name)
_QUERY = sa.select(
    sa.exists().where(~outbox.c.held).label("has_messages"),
    (_has(windows, ~windows.c.evaluated) | _has(tasks, sa.true())).label("has_work"),
    sa.or_(
        _has(alerts, alerts.c.state.in_([AlertState.PENDING, AlertState.FIRING])),
        _has(swaps, swaps.c.phase.in_(sorted(set(Phase) - {Phase.DONE}))),
        _has(windows, windows.c.estimate_due),
        sa.exists().where(outbox.c.held),
    ).label("is_unsettled"),
    _NEWEST_LABEL.scalar_subquery(),
    sa.select(sa.func.max(actions.c.id)).scalar_subquery(),
    sa.select(sa.func.max(baselines.c.time)).scalar_subquery(),
    streams,
)


class Activity(NamedTuple):
    has_messages: bool  # whether the outbox has any to send, of whichever stream
    has_work: bool  # whether the stream has windows to evaluate, or tasks
    is_unsettled: bool  # whether time alone may bring work, as when a cooldown or a silence ends
    stamp: Hashable  # changes with the stream's state, labels, baselines and operators' actions


def by_stream(tx: Transaction) -> dict[str, Activity]:
    rows = tx.execute(_QUERY)
    return {r.name: Activity(r.has_messages, r.has_work, r.is_unsettled, r[3:]) for r in rows}
