"""What the routes that list a table have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from monitor.api.context import ApiContext
from monitor.api.requests import Paged, cursor_of
from monitor.api.responses.base import Page
from monitor.domain.errors import NotFound
from monitor.domain.records import labels_of
from monitor.store.charts import listings
from monitor.store.database import Query, Row
from monitor.store.paging import between
from monitor.store.schema import tables

Item = TypeVar("Item")


def matching(table: sa.Table, asked: Paged, **wanted: Any) -> Query:
    """The rows in the range that have the wanted values. None and [] want any."""
    query = between(table, asked.since, asked.until)
    for name, value in wanted.items():
        if value not in (None, []):
            query = query.where(table.c[name].in_(value if isinstance(value, list) else [value]))
    return query


def page_of(
    context: ApiContext, table: sa.Table, query: Query, asked: Paged, shown: Callable[[Row], Item]
) -> Page[Item]:
    stream, settings = context.stream(asked.stream)
    # A label source's rejections and gaps are the stream's too.
    of_source = table in (tables.rejections, tables.gaps)
    has_labels = settings.labels and settings.labels.source
    names = [stream, labels_of(stream)] if of_source and has_labels else [stream]
    with context.database.read() as tx:
        rows, following = listings.page(
            tx,
            table,
            query.where(table.c.stream.in_(names)),
            asked.after,
            asked.limit,
            newest=asked.order == "newest",
        )
    return Page(items=list(map(shown, rows)), next=cursor_of(following) if following else None)


def row_of(context: ApiContext, table: sa.Table, row_id: int) -> Row:
    with context.database.read() as tx:
        row = tx.execute(table.select().filter_by(id=row_id)).first()
    if row is None or row.stream not in context.config().streams:
        raise NotFound(f"id: {row_id} is not among the stored {table.name}")
    return row
