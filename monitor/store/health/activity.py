"""Noticing, in one cheap statement, which streams may have work for the controller."""

from collections.abc import Hashable
from typing import NamedTuple

import sqlalchemy as sa

from monitor.store.database import Transaction
from monitor.store.schema.tables import actions, baselines, labels, outbox, streams, windows

_NEWEST_LABEL = sa.select(sa.func.max(labels.c.time)).where(labels.c.stream == streams.c.name)
_QUERY = sa.select(
    sa.exists().where(~outbox.c.held).label("has_messages"),
    sa.exists()
    .where(windows.c.stream == streams.c.name, ~windows.c.evaluated)
    .label("has_windows"),
    _NEWEST_LABEL.scalar_subquery(),
    sa.select(sa.func.max(actions.c.id)).scalar_subquery(),
    sa.select(sa.func.max(baselines.c.time)).scalar_subquery(),
    streams,
)


class Activity(NamedTuple):
    has_messages: bool  # whether the outbox has any to send, of whichever stream
    has_windows: bool  # whether any of the stream's wait to be evaluated
    stamp: Hashable  # changes with the stream's state, labels, baselines and operators' actions


def by_stream(tx: Transaction) -> dict[str, Activity]:
    rows = tx.execute(_QUERY)
    return {row.name: Activity(row.has_messages, row.has_windows, row[2:]) for row in rows}
