"""Each stream's active model, its segments and its quarantined models."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.domain.errors import NotFound
from monitor.domain.swaps import StreamState, Swap
from monitor.store.database import Transaction, insert, upsert
from monitor.store.schema.tables import quarantines, segments, streams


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


def activate(tx: Transaction, swap: Swap, now: datetime, *, lasting: bool) -> None:
    """A model that takes over leaves quarantine."""
    changes: dict[str, Any] = {
        "model": swap.to_model,
        "version": swap.to_version,
        "generation": swap.generation,
    }
    if not swap.restores:
        changes |= {"fingerprint": None, "activated_at": now}
    if lasting:
        changes["swapped"] = True
    update(tx, swap.stream, **changes)
    mine = (quarantines.c.stream == swap.stream) & (quarantines.c.model == swap.to_model)
    tx.execute(quarantines.delete().where(mine))


def known_segments(tx: Transaction, stream: str) -> set[str]:
    return set(tx.scalars(sa.select(segments.c.segment).where(segments.c.stream == stream)))


def count_segments(tx: Transaction, stream: str) -> int:
    return tx.execute(sa.select(sa.func.count()).where(segments.c.stream == stream)).scalar_one()


def touch_segments(tx: Transaction, stream: str, names: Iterable[str], now: datetime) -> None:
    rows = [{"stream": stream, "segment": name, "last_seen": now} for name in sorted(names)]
    upsert(tx, segments, *rows)


def quarantine(tx: Transaction, stream: str, model: str, until: datetime) -> None:
    upsert(tx, quarantines, {"stream": stream, "model": model, "until": until})


def quarantined(tx: Transaction, stream: str, now: datetime) -> dict[str, datetime]:
    """The models that may not be selected, and until when."""
    query = quarantines.select().where(quarantines.c.stream == stream, quarantines.c.until > now)
    return {row.model: row.until for row in tx.execute(query)}
