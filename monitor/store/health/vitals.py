"""The stored facts that a stream's health is judged on."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.domain.swaps import Phase
from monitor.store.database import Query, Transaction
from monitor.store.schema.tables import (
    open_windows,
    outbox,
    partitions,
    streams,
    swaps,
    windows,
)

_NAMES = sa.bindparam("names", expanding=True)


class PartitionVitals(NamedTuple):
    partition: int
    lag_at: datetime | None
    last_read_at: datetime | None
    last_scored_at: datetime | None
    unscored: int  # records in a row that held no sample, up to the last one read
    unscored_since: datetime | None
    unscored_cause: str | None  # of the last of them that was rejected


class WindowVitals(NamedTuple):
    waiting_since: datetime | None = None  # when the next window to be evaluated was stored
    last_stored_at: datetime | None = None
    open_segments: int = 0
    open_since: datetime | None = None


class Undelivered(NamedTuple):
    destination: str
    since: datetime
    error: str


class Reverting(NamedTuple):
    id: int
    from_model: str
    to_model: str
    since: datetime


def _per_stream(table: sa.Table, *columns: Any) -> Query:
    return sa.select(table.c.stream, *columns).where(table.c.stream.in_(_NAMES))


def _of_each_stream(table: sa.Table, column: Any) -> Query:
    return sa.select(column).where(table.c.stream == streams.c.name)


_STORED_AT = _of_each_stream(windows, windows.c.stored_at).limit(1)
_WINDOWS = sa.select(
    streams.c.name,
    _STORED_AT.where(~windows.c.evaluated).order_by(windows.c.time, windows.c.id).scalar_subquery(),
    _STORED_AT.order_by(windows.c.id.desc()).scalar_subquery(),
    _of_each_stream(
        open_windows, sa.func.count(open_windows.c.segment.distinct())
    ).scalar_subquery(),
    _of_each_stream(open_windows, sa.func.min(open_windows.c.began)).scalar_subquery(),
).where(streams.c.name.in_(_NAMES))
_PARTITIONS = _per_stream(partitions, *(partitions.c[name] for name in PartitionVitals._fields))
_UNDELIVERED = (
    _per_stream(
        outbox, outbox.c.destination, sa.func.min(outbox.c.time), sa.func.max(outbox.c.error)
    )
    .where(outbox.c.error.is_not(None))
    .group_by(outbox.c.stream, outbox.c.destination)
)
_REVERTING = _per_stream(
    swaps, swaps.c.id, swaps.c.from_model, swaps.c.to_model, swaps.c.phase_time
).where(swaps.c.phase == Phase.REVERTING)


def of_windows(tx: Transaction, names: Collection[str]) -> dict[str, WindowVitals]:
    """Of the streams that have run."""
    return {name: WindowVitals(*row) for name, (row,) in _rows(tx, _WINDOWS, names).items()}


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


def _rows(tx: Transaction, query: Query, names: Collection[str]) -> dict[str, list[list[Any]]]:
    found: dict[str, list[list[Any]]] = {}
    for stream, *row in tx.execute(query, {"names": list(names)}):
        found.setdefault(stream, []).append(row)
    return found
