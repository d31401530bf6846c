"""Reading a table of events from end to end."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import datetime

import sqlalchemy as sa

from monitor.store.database import Database, Query, Row

_PAGE = 1000


def between(table: sa.Table, since: datetime | None, until: datetime | None) -> Query:
    """The rows whose time lies in the range, both ends included."""
    query = table.select()
    if since:
        query = query.where(table.c.time >= since)
    if until:
        query = query.where(table.c.time <= until)
    return query


def in_time_order(
    database: Database, table: sa.Table, query: Query, streams: Iterable[str]
) -> Iterator[Row]:
    """A page to a transaction, so that a slow reader holds neither memory nor a snapshot."""
    pages = (_pages(database, table, query.where(table.c.stream == name)) for name in streams)
    return heapq.merge(*pages, key=lambda row: (row.time, row.id))


def _pages(database: Database, table: sa.Table, query: Query) -> Iterator[Row]:
    page = query = query.order_by(table.c.time, table.c.id).limit(_PAGE)
    while True:
        with database.read() as tx:
            rows = tx.execute(page).all()
        yield from rows
        if len(rows) < _PAGE:
            return
        page = query.where(sa.tuple_(table.c.time, table.c.id) > (rows[-1].time, rows[-1].id))
