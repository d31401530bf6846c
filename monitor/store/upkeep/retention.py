"""Finding what has expired, and removing it a bounded batch at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from monitor.domain.swaps import Phase
from monitor.store.charts.resolution import Condition
from monitor.store.database import Row, Transaction, insert
from monitor.store.schema import tables
from monitor.store.schema.rollup_tables import (
    RAW,
    horizons,
    layer_rollups,
    marks,
    series,
    signal_rollups,
)

BATCH = 2000
"""Rows to a transaction. On SQLite, workers wait while it runs."""

_MARKS = 100  # in a table's retention period, so its rows stay at most 1% too long
_INSTANT = timedelta(microseconds=1)


def stream_names(tx: Transaction) -> list[str]:
    """Every stream that has ever run, in the config or not."""
    return list(tx.scalars(sa.select(tables.streams.c.name)))


def any_row(tx: Transaction, table: sa.Table, expired: Condition) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().select_from(table).where(expired))))


def remove(tx: Transaction, table: sa.Table, expired: Condition, *wanted: str) -> Sequence[Row]:
    """Delete up to `BATCH` rows, and return their keys and the `wanted` columns."""
    keys = list(table.primary_key)
    batch = sa.select(*keys).where(expired).limit(BATCH).correlate(None)
    delete = table.delete().where(sa.tuple_(*keys).in_(batch))
    return tx.execute(delete.returning(*keys, *(table.c[name] for name in wanted))).all()


def stored_before(tx: Transaction, table: sa.Table, age: timedelta, now: datetime) -> Condition:
    """The rows that were stored more than `age` ago, whatever time they carry.

    A replayed backlog has old times but new ids, so each call notes how far the ids have come.
    """
    mine = marks.c.name == table.name
    latest = marks.select().where(mine).order_by(marks.c.time.desc()).limit(1)
    newest, last_id = tx.execute(latest).first(), tx.scalar(sa.select(sa.func.max(table.c.id)))
    if last_id and (not newest or (last_id > newest.last_id and now - newest.time > age / _MARKS)):
        tx.execute(marks.insert().values(name=table.name, time=now, last_id=last_id))
    if (mark := tx.execute(latest.where(marks.c.time <= now - age)).first()) is None:
        return sa.false()
    tx.execute(marks.delete().where(mine, marks.c.time < mark.time))
    return table.c.id.between(0, mark.last_id)


def beyond_newest(tx: Transaction, table: sa.Table, stream: str, count: int) -> Condition:
    """A stream's rows but for the `count` stored last."""
    ids = sa.select(table.c.id).filter_by(stream=stream).order_by(table.c.id.desc())
    first_too_many = tx.scalar(ids.offset(count).limit(1))
    if first_too_many is None:
        return sa.false()
    return sa.and_(table.c.stream == stream, table.c.id <= first_too_many)


def finished_swaps(stream: str, before: datetime) -> Condition:
    """Never one that brought in an active model, since a rollback undoes that."""
    c, state, own = tables.swaps.c, tables.streams.c, tables.segment_models.c
    arrivals = sa.union(
        sa.select(state.arrival).where(state.name == stream, state.arrival.is_not(None)),
        sa.select(own.arrival).where(own.stream == stream, own.arrival.is_not(None)),
    )
    is_over = sa.func.coalesce(c.joins, c.id).not_in(arrivals)
    is_old = (c.time < before) & (c.phase_time < before)
    return (c.stream == stream) & is_old & (c.phase == Phase.DONE) & is_over


def undelivered(
    before: datetime, publishers: Collection[str], watched: Collection[str]
) -> Condition:
    """Never a publisher's last message, without which its followers would keep an old model.

    Nor one that a silence holds, as long as its stream is watched and can let it go.
    """
    c, other = tables.outbox.c, tables.outbox.alias().c
    lasts = sa.select(sa.func.max(other.id)).where(other.destination.in_(publishers))
    is_held = c.held & c.stream.in_(watched)
    return (c.time < before) & c.id.not_in(lasts.group_by(other.destination)) & ~is_held


def remove_windows(tx: Transaction, table: sa.Table, expired: Condition) -> int:
    gone = remove(tx, table, expired, "stream", "time")
    _raise_horizons(tx, RAW, ((row.stream, row.time) for row in gone))
    return len(gone)


def remove_rollups(tx: Transaction, table: sa.Table, expired: Condition) -> int:
    """Remove buckets of one step, and the series that are left without any."""
    _lock_streams(tx)
    if not (gone := remove(tx, table, expired)):
        return 0
    touched = series.c.id.in_({row.series for row in gone})
    owners = {
        row.id: row.stream
        for row in tx.execute(sa.select(series.c.id, series.c.stream).where(touched))
    }
    ends = (
        (owners[row.series], datetime.fromtimestamp(row.start + row.step, UTC) - _INSTANT)
        for row in gone
    )
    _raise_horizons(tx, gone[0].step, ends)
    unused = (
        ~sa.exists().where(t.c.series == series.c.id) for t in (signal_rollups, layer_rollups)
    )
    tx.execute(series.delete().where(touched, *unused))
    return len(gone)


def _lock_streams(tx: Transaction) -> None:
    """Wait for the evaluator, which may be about to use what is to be removed."""
    name = tables.streams.c.name
    tx.execute(sa.select(name).order_by(name).with_for_update()).all()


def _raise_horizons(tx: Transaction, step: int, gone: Iterable[tuple[str, datetime]]) -> None:
    times = defaultdict(list)
    for stream, time in gone:
        times[stream].append(time)
    for stream, of_stream in times.items():
        statement = insert(tx, horizons).values(stream=stream, step=step, time=max(of_stream))
        tx.execute(
            statement.on_conflict_do_update(
                index_elements=list(horizons.primary_key),
                set_={"time": statement.excluded.time},
                where=statement.excluded.time > horizons.c.time,
            )
        )
