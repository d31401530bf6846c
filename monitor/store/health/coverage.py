"""What rules last saw of each segment, and the samples of segments that they never saw."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from monitor.alerts.lifecycle import Reading
from monitor.domain.records import NO_SEGMENT
from monitor.domain.signals import Scores
from monitor.store.database import Transaction, upsert
from monitor.store.schema.tables import last_readings, open_windows, rhythms, traffic, windows


class UnjudgedSegment(NamedTuple):
    samples: int
    arrived_at: datetime  # of its last record
    sent_for: timedelta


def _is_unjudged(table: sa.Table) -> sa.ColumnElement[bool]:
    c = last_readings.c
    return ~sa.exists().where(c.stream == table.c.stream, c.segment == table.c.segment)


_CLOSED_SAMPLES = sa.select(sa.func.sum(windows.c.samples)).where(
    windows.c.stream == rhythms.c.stream, windows.c.segment == rhythms.c.segment
)
_UNJUDGED = sa.select(rhythms, _CLOSED_SAMPLES.scalar_subquery().label("closed")).where(
    rhythms.c.stream.in_(sa.bindparam("names", expanding=True)),
    rhythms.c.segment != NO_SEGMENT,
    _is_unjudged(rhythms),
)
_OPEN_SAMPLES = (
    sa.select(open_windows.c.stream, open_windows.c.segment, sa.func.sum(open_windows.c.samples))
    .where(_is_unjudged(open_windows))
    .group_by(open_windows.c.stream, open_windows.c.segment)
)


def note_readings(tx: Transaction, stream: str, readings: Iterable[Reading]) -> None:
    """The scores of a run of undersized windows are stored nowhere else."""
    rows = {
        reading.segment: {
            "stream": stream,
            "segment": reading.segment,
            "generation": reading.generation,
            "window_id": max(reading.window_ids),
            "is_merged": len(reading.window_ids) > 1,
            "drift": reading.scores.drift,
            "signals": dict(reading.scores.signals),
        }
        for reading in readings
    }
    upsert(tx, last_readings, *rows.values())


def judged_since(tx: Transaction, stream: str, since: datetime) -> dict[str, Scores]:
    """The last reading of each segment whose last judged window ended then or later."""
    c = last_readings.c
    query = sa.select(c.segment, c.drift, c.signals).filter_by(stream=stream)
    query = query.join(windows, windows.c.id == c.window_id).where(windows.c.time >= since)
    return {row.segment: Scores(row.drift, {}, row.signals or {}) for row in tx.execute(query)}


def unjudged(tx: Transaction, names: Collection[str]) -> dict[str, list[UnjudgedSegment]]:
    """Each stream's segments that have never had a reading."""
    found: dict[str, list[UnjudgedSegment]] = {}
    if rows := tx.execute(_UNJUDGED, {"names": list(names)}).all():
        still_open = {(stream, segment): n for stream, segment, n in tx.execute(_OPEN_SAMPLES)}
        for row in rows:
            samples = int(row.closed or 0) + int(still_open.get((row.stream, row.segment)) or 0)
            sent_for = timedelta(seconds=row.last - row.first)
            each = UnjudgedSegment(samples, row.arrived_at, sent_for)
            found.setdefault(row.stream, []).append(each)
    return found


def samples_since(tx: Transaction, stream: str, since: datetime) -> int:
    """How many were read, from the start of that minute on."""
    query = sa.select(sa.func.sum(traffic.c.samples)).filter_by(stream=stream)
    minute = since.replace(second=0, microsecond=0)
    return int(tx.scalar(query.where(traffic.c.minute >= minute)) or 0)
