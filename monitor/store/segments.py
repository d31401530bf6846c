"""When each segment's records arrive, and which segments are retired."""

from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa

from monitor.alerts.rhythm import Sighting
from monitor.domain.alerts import Rhythm
from monitor.store.database import Transaction, insert, insert_many, upsert
from monitor.store.schema.tables import (
    arrivals,
    carries,
    last_readings,
    retirements,
    rhythms,
    segments,
    tracks,
)

BATCH = 2000


def note_arrivals(tx: Transaction, stream: str, names: Collection[str], now: datetime) -> None:
    """A segment that sends again is no longer retired."""
    if names:
        rows = [{"stream": stream, "time": now, "segment": name} for name in sorted(names)]
        insert_many(tx, insert(tx, arrivals).on_conflict_do_nothing(), rows)
        theirs = retirements.c.segment.in_(names)
        tx.execute(retirements.delete().filter_by(stream=stream).where(theirs))


def streams_to_tend(tx: Transaction, seen_before: datetime) -> set[str]:
    """Those that have arrivals to take, or outgoing segments."""
    leaving = sa.select(segments.c.stream).where(_is_over(seen_before))
    return set(tx.scalars(sa.union(sa.select(arrivals.c.stream), leaving)))


def take_arrivals(tx: Transaction, stream: str) -> list[Sighting]:
    """Remove them, and return them oldest first."""
    delete = arrivals.delete().filter_by(stream=stream)
    rows = tx.execute(delete.returning(arrivals.c.segment, arrivals.c.time))
    return sorted((Sighting(*row) for row in rows), key=lambda arrival: arrival.time)


def load_rhythms(tx: Transaction, stream: str) -> dict[str, Rhythm]:
    rows = tx.execute(rhythms.select().filter_by(stream=stream))
    return {row.segment: Rhythm(row.arrived_at, row.first, row.last, row.pause) for row in rows}


def save_rhythms(tx: Transaction, stream: str, changed: Mapping[str, Rhythm]) -> None:
    upsert(tx, rhythms, *({"stream": stream, "segment": s, **vars(r)} for s, r in changed.items()))


def retire(tx: Transaction, stream: str, names: Collection[str], now: datetime) -> None:
    rows = [{"stream": stream, "segment": name, "time": now} for name in sorted(set(names))]
    upsert(tx, retirements, *rows)


def retired(tx: Transaction, stream: str, among: Collection[str]) -> set[str]:
    query = sa.select(retirements.c.segment).filter_by(stream=stream)
    return set(tx.scalars(query.where(retirements.c.segment.in_(among))))


def outgoing(tx: Transaction, stream: str, seen_before: datetime) -> list[str]:
    """Up to `BATCH` segments that are still known, though retired or unseen for too long."""
    query = sa.select(segments.c.segment).filter_by(stream=stream).where(_is_over(seen_before))
    return list(tx.scalars(query.limit(BATCH)))


def forget(tx: Transaction, stream: str, names: Collection[str]) -> None:
    """Remove segments, and what rules remember of them. Their windows stay."""
    for table in (segments, rhythms, tracks, carries, last_readings) if names else ():
        tx.execute(table.delete().filter_by(stream=stream).where(table.c.segment.in_(names)))


def _is_over(seen_before: datetime) -> sa.ColumnElement[bool]:
    c, marked = segments.c, retirements.c
    is_retired = sa.exists().where(marked.stream == c.stream, marked.segment == c.segment)
    # `last_seen` moves only when a window closes, which may be long after a record arrived.
    own = (rhythms.c.stream == c.stream) & (rhythms.c.segment == c.segment)
    has_sent = sa.exists().where(own, rhythms.c.arrived_at >= seen_before)
    return ((c.last_seen < seen_before) & ~has_sent) | is_retired
