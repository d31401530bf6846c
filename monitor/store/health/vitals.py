"""The stored facts that a stream's health is judged on."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.domain.alerts import AlertState, Builtin
from monitor.domain.signals import Scores
from monitor.domain.swaps import Phase
from monitor.store.database import Query, Transaction
from monitor.store.schema.tables import alerts, outbox, partitions, streams, swaps, windows
from monitor.store.zoo.assignments import generation_of

_NAMES: sa.BindParameter[list[str]] = sa.bindparam("names", expanding=True)


class PartitionVitals(NamedTuple):
    partition: int
    lag_at: datetime | None
    last_read_at: datetime | None
    last_scored_at: datetime | None
    unscored: int  # records in a row that held no sample, up to the last one read
    unscored_since: datetime | None
    unscored_cause: str | None  # of the last of them that was rejected


class Undelivered(NamedTuple):
    destination: str
    since: datetime
    error: str


class Reverting(NamedTuple):
    id: int
    from_model: str
    to_model: str
    since: datetime


class DifferingTarget(NamedTuple):
    summary: str
    since: datetime


def _per_stream(table: sa.Table, *columns: Any) -> Query:
    return sa.select(table.c.stream, *columns).where(table.c.stream.in_(_NAMES))


_NEXT_STORED_AT = (
    sa.select(windows.c.stored_at)
    .where(windows.c.stream == streams.c.name, ~windows.c.evaluated)
    .order_by(windows.c.time, windows.c.id)
    .limit(1)
)
_WAITING = sa.select(streams.c.name, _NEXT_STORED_AT.scalar_subquery()).where(
    streams.c.name.in_(_NAMES)
)
_PARTITIONS = _per_stream(partitions, *(partitions.c[name] for name in PartitionVitals._fields))
_UNDELIVERED = (
    _per_stream(
        outbox, outbox.c.destination, sa.func.min(outbox.c.time), sa.func.max(outbox.c.error)
    )
    .where(outbox.c.error.is_not(None), ~outbox.c.held)
    .group_by(outbox.c.stream, outbox.c.destination)
)
_REVERTING = _per_stream(
    swaps, swaps.c.id, swaps.c.from_model, swaps.c.to_model, swaps.c.phase_time
).where(swaps.c.phase == Phase.REVERTING)
_DIFFERING = _per_stream(alerts, alerts.c.summary, alerts.c.time).where(
    alerts.c.state == AlertState.FIRING, alerts.c.rule == Builtin.TARGET_DIFFERS
)


def waiting_since(tx: Transaction, names: Collection[str]) -> dict[str, datetime | None]:
    """When the next window to be evaluated was stored, if there is one."""
    return {name: time for name, ((time,),) in _rows(tx, _WAITING, names).items()}


def of_partitions(tx: Transaction, names: Collection[str]) -> dict[str, list[PartitionVitals]]:
    found = _rows(tx, _PARTITIONS, names)
    return {name: [PartitionVitals(*row) for row in rows] for name, rows in found.items()}


def undelivered(tx: Transaction, names: Collection[str]) -> dict[str, list[Undelivered]]:
    """The destinations that have refused a message which still waits."""
    found = _rows(tx, _UNDELIVERED, names)
    return {name: [Undelivered(*row) for row in rows] for name, rows in found.items()}


def reverting(tx: Transaction, names: Collection[str]) -> dict[str, list[Reverting]]:
    """The failed swaps whose serving target has yet to take the old model back."""
    found = _rows(tx, _REVERTING, names)
    return {name: [Reverting(*row) for row in rows] for name, rows in found.items()}


def differing_targets(tx: Transaction, names: Collection[str]) -> dict[str, DifferingTarget]:
    """The streams whose serving target was found to serve another model than the active one."""
    return {name: DifferingTarget(*rows[0]) for name, rows in _rows(tx, _DIFFERING, names).items()}


def last_scores(tx: Transaction, stream: str, limit: int) -> list[Scores]:
    """Of the `limit` windows that were stored last, those of the models that serve now."""
    c = windows.c
    is_current = (c.generation == generation_of(stream, c.segment)).label("is_current")
    query = sa.select(is_current, c.drift, c.layers, c.signals).where(c.stream == stream)
    rows = tx.execute(query.order_by(c.id.desc()).limit(limit))
    return [Scores(r.drift, r.layers, r.signals) for r in rows if r.is_current]


def _rows(tx: Transaction, query: Query, names: Collection[str]) -> dict[str, list[list[Any]]]:
    found: dict[str, list[list[Any]]] = {}
    for stream, *row in tx.execute(query, {"names": list(names)}):
        found.setdefault(stream, []).append(row)
    return found
