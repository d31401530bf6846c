"""Each stream's state and its segments."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.domain.errors import NotFound
from monitor.domain.swaps import StreamState
from monitor.store.database import Transaction, insert, upsert
from monitor.store.schema.tables import segments, streams


def register(tx: Transaction, state: StreamState) -> None:
    """Store a stream's first state, unless it has one."""
    tx.execute(insert(tx, streams).values(vars(state)).on_conflict_do_nothing())


def find(tx: Transaction, stream: str) -> StreamState | None:
    row = tx.execute(streams.select().where(streams.c.name == stream)).first()
    return StreamState(**row._asdict()) if row else None


def get(tx: Transaction, stream: str) -> StreamState:
    if state := find(tx, stream):
        return state
    raise NotFound(f"stream {stream} has never run; start `drift-monitor run` first")


def lock(tx: Transaction, stream: str) -> StreamState:
    """Make the controller's jobs and operators' actions on a stream take turns."""
    tx.execute(sa.select(streams.c.name).filter_by(name=stream).with_for_update())
    return get(tx, stream)


def update(tx: Transaction, stream: str, **changes: Any) -> None:
    tx.execute(streams.update().where(streams.c.name == stream).values(changes))


def known_segments(tx: Transaction, stream: str) -> set[str]:
    return set(tx.scalars(sa.select(segments.c.segment).where(segments.c.stream == stream)))


def has_segments(tx: Transaction, stream: str) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(segments.c.stream == stream))))


def count_segments(tx: Transaction, stream: str) -> int:
    return tx.execute(sa.select(sa.func.count()).where(segments.c.stream == stream)).scalar_one()


def touch_segments(tx: Transaction, stream: str, names: Iterable[str], now: datetime) -> None:
    rows = [{"stream": stream, "segment": name, "last_seen": now} for name in sorted(names)]
    upsert(tx, segments, *rows)
