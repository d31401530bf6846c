"""The newest windows of each segment, and counts, cheap enough for every scrape."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from monitor.domain.alerts import AlertState
from monitor.domain.records import NO_SEGMENT
from monitor.store.database import Row, Transaction
from monitor.store.schema.columns import Text
from monitor.store.schema.tables import alerts, segments, swaps, windows


def full_windows(
    tx: Transaction, stream: str, generation: int, since: datetime, min_samples: int
) -> Sequence[Row]:
    """Each segment's newest window that is not undersized: id, time, segment, drift, signals."""
    named = sa.select(segments.c.segment).filter_by(stream=stream)
    every = sa.union_all(named, sa.select(sa.literal(NO_SEGMENT, Text))).subquery()
    w = windows.alias().c
    newest = (
        sa.select(w.id)
        .where(w.stream == stream, w.segment == every.c.segment, w.time >= since)
        .where(w.generation == generation, w.samples >= min_samples)
        .order_by(w.time.desc(), w.id.desc())
        .limit(1)
    )
    c = windows.c
    ids = sa.select(newest.scalar_subquery()).select_from(every)
    query = sa.select(c.id, c.time, c.segment, c.drift, c.signals).where(c.id.in_(ids))
    return tx.execute(query).all()


def alert_counts(tx: Transaction, stream: str) -> dict[tuple[str, str, str], int]:
    """The unresolved alerts by rule, severity and state."""
    kind = (alerts.c.rule, alerts.c.severity, alerts.c.state)
    query = sa.select(*kind, sa.func.count()).where(alerts.c.stream == stream)
    query = query.where(alerts.c.state.in_([AlertState.PENDING, AlertState.FIRING]))
    return {(row[0], row[1], row[2]): row[3] for row in tx.execute(query.group_by(*kind))}


def swap_counts(tx: Transaction, stream: str) -> dict[str, int]:
    query = sa.select(swaps.c.state, sa.func.count()).where(swaps.c.stream == stream)
    return {row[0]: row[1] for row in tx.execute(query.group_by(swaps.c.state))}
