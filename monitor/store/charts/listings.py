"""Pages of events, and the other plain questions that the API asks."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from monitor.store.charts.resolution import Condition, Plan, round_step, unix_seconds
from monitor.store.database import Query, Row, Transaction
from monitor.store.schema.columns import Text
from monitor.store.schema.rollup_tables import MINUTE
from monitor.store.schema.tables import outbox, swaps, traffic

Place = tuple[datetime, int]
"""A row's time and id. Unlike an offset, it holds still while rows come and go."""


@dataclass(frozen=True)
class TrafficPoint:
    time: datetime
    records: int
    samples: int
    rejected: int


@dataclass(frozen=True)
class Backlog:
    destination: str
    messages: int
    oldest: datetime
    attempts: int  # of the message tried most
    error: str | None  # of that message


def page(
    tx: Transaction, table: sa.Table, query: Query, after: Place | None, limit: int, *, newest: bool
) -> tuple[list[Row], Place | None]:
    """Some rows in time order, and where the next page starts if there is one."""
    order = (table.c.time, table.c.id)
    if after:
        place = sa.tuple_(*order)
        query = query.where(place < after if newest else place > after)
    query = query.order_by(*(column.desc() if newest else column for column in order))
    rows = list(tx.execute(query.limit(limit + 1)))
    if len(rows) <= limit:
        return rows, None
    return rows[:limit], (rows[limit - 1].time, rows[limit - 1].id)


def swap_is_for(tx: Transaction, segment: str) -> Condition:
    """Whether a swap names the segment, or is for the whole stream."""
    elements = (
        sa.func.json_each if tx.dialect.name == "sqlite" else sa.func.json_array_elements_text
    )
    named = elements(swaps.c.segments).table_valued(sa.column("value", Text))
    return swaps.c.segments.is_(None) | sa.exists().where(named.c.value == segment)


def traffic_over_time(
    tx: Transaction, stream: str, since: datetime, until: datetime, points: int
) -> tuple[Plan, list[TrafficPoint]]:
    """What was read, by the clock. Buckets in which nothing was read are left out."""
    since = since.replace(second=0, microsecond=0)
    first, last = int(since.timestamp()), int(until.timestamp())
    plan = Plan(MINUTE, max(round_step(first, last, points), MINUTE), first, last)
    names = ("records", "samples", "rejected")
    # Adding up the partitions first spares most of the conversions of time.
    minutes = (
        sa.select(traffic.c.minute, *(sa.func.sum(traffic.c[n]).label(n) for n in names))
        .where(traffic.c.stream == stream, traffic.c.minute.between(since, until))
        .group_by(traffic.c.minute)
        .subquery()
    )
    bucket = plan.bucket(unix_seconds(tx, minutes.c.minute)).label("bucket")
    query = sa.select(bucket, *(sa.func.sum(minutes.c[name]) for name in names))
    rows = tx.execute(query.group_by(bucket).order_by(bucket))
    return plan, [TrafficPoint(plan.start_of(at), *map(int, counts)) for at, *counts in rows]


def backlogs(tx: Transaction) -> list[Backlog]:
    c, tried = outbox.c, outbox.alias().c
    error = sa.select(tried.error).where(tried.destination == c.destination, ~tried.held)
    error = error.order_by(tried.attempts.desc(), tried.id).limit(1)
    figures = (sa.func.count(), sa.func.min(c.time), sa.func.max(c.attempts))
    query = sa.select(c.destination, *figures, error.scalar_subquery()).where(~c.held)
    rows = tx.execute(query.group_by(c.destination).order_by(c.destination))
    return [Backlog(*row) for row in rows]
