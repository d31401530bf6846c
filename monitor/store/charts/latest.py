"""The newest windows of each segment, and counts, cheap enough for every scrape."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from monitor.domain.alerts import AlertState
from monitor.domain.records import NO_SEGMENT
from monitor.store.database import Row, Transaction
from monitor.store.schema.columns import Text
from monitor.store.schema.tables import alerts, last_readings, segments, swaps, windows
from monitor.store.zoo.assignments import generation_of


def last_drift(tx: Transaction, stream: str) -> float | None:
    """Of the evaluated window that was stored last."""
    query = sa.select(windows.c.drift).where(windows.c.stream == stream, windows.c.evaluated)
    drift: float | None = tx.scalar(query.order_by(windows.c.id.desc()).limit(1))
    return drift


def full_windows(
    tx: Transaction, stream: str, period: timedelta, min_samples: int
) -> Sequence[Row]:
    """Each segment's last window that is not undersized: id, segment, drift, signals.

    Only those stored within `period` of the stream's last window count.
    """
    named = sa.select(segments.c.segment).filter_by(stream=stream)
    every = sa.union_all(named, sa.select(sa.literal(NO_SEGMENT, Text))).subquery()
    w = windows.alias().c
    newest = (
        sa.select(w.id)
        .where(w.stream == stream, w.segment == every.c.segment)
        .where(w.id >= _first_recent_id(tx, stream, period))
        .where(w.generation == generation_of(stream, w.segment), w.samples >= min_samples)
        .order_by(w.id.desc())
        .limit(1)
    )
    c = windows.c
    ids = sa.select(newest.scalar_subquery()).select_from(every)
    return tx.execute(sa.select(c.id, c.segment, c.drift, c.signals).where(c.id.in_(ids))).all()


def merged_readings(tx: Transaction, stream: str, period: timedelta) -> Sequence[Row]:
    """As `full_windows`, for segments whose last reading was of a run of undersized windows."""
    c = last_readings.c
    query = sa.select(c.window_id.label("id"), c.segment, c.drift, c.signals)
    is_current = c.generation == generation_of(stream, c.segment)
    query = query.where(c.stream == stream, is_current, c.is_merged)
    return tx.execute(query.where(c.window_id >= _first_recent_id(tx, stream, period))).all()


def _first_recent_id(tx: Transaction, stream: str, period: timedelta) -> int:
    """Ids rise with the time of storing, so an index on them bounds a search by that time."""
    c = windows.c
    last = sa.select(c.id, c.stored_at).where(c.stream == stream).order_by(c.id.desc()).limit(1)
    newest = tx.execute(last).first()
    if newest is None or newest.stored_at is None:
        return newest.id if newest else 0
    recent = sa.select(c.id).where(c.stream == stream, c.stored_at >= newest.stored_at - period)
    first: int = tx.scalar(recent.order_by(c.stored_at, c.id).limit(1))
    return first


def alert_counts(tx: Transaction, stream: str) -> dict[tuple[str, str, str], int]:
    """The unresolved alerts by rule, severity and state."""
    kind = (alerts.c.rule, alerts.c.severity, alerts.c.state)
    query = sa.select(*kind, sa.func.count()).where(alerts.c.stream == stream)
    query = query.where(alerts.c.state.in_([AlertState.PENDING, AlertState.FIRING]))
    return {(row[0], row[1], row[2]): row[3] for row in tx.execute(query.group_by(*kind))}


def swap_counts(tx: Transaction, stream: str) -> dict[str, int]:
    query = sa.select(swaps.c.state, sa.func.count()).where(swaps.c.stream == stream)
    return {row[0]: row[1] for row in tx.execute(query.group_by(swaps.c.state))}
