"""The journal of decisions."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from monitor.domain.swaps import EDITS, SELECTED, Phase, StreamState, Swap, SwapState, Trigger
from monitor.store.database import Database, Query, Row, Transaction, save_row
from monitor.store.paging import between, in_time_order
from monitor.store.schema.tables import swaps


def save(tx: Transaction, swap: Swap) -> Swap:
    return replace(swap, id=save_row(tx, swaps, vars(swap)))


def find(tx: Transaction, swap_id: int) -> Swap | None:
    return _last(tx, swaps.select().filter_by(id=swap_id))


def unfinished(tx: Transaction, stream: str) -> list[Swap]:
    phases = swaps.c.phase.in_(sorted(set(Phase) - {Phase.DONE}))
    query = swaps.select().filter_by(stream=stream).where(phases).order_by(swaps.c.id)
    return [from_row(row) for row in tx.execute(query)]


def latest(tx: Transaction, stream: str, triggers: Collection[Trigger]) -> Swap | None:
    query = swaps.select().filter_by(stream=stream).where(swaps.c.trigger.in_(sorted(triggers)))
    return _last(tx, query)


def arrival(tx: Transaction, state: StreamState) -> Swap | None:
    """The swap that brought the active model in."""
    query = swaps.select().filter_by(stream=state.name).where(swaps.c.activated_at.is_not(None))
    changes = (swaps.c.from_model != swaps.c.to_model) | (
        swaps.c.from_version != swaps.c.to_version
    )
    last = _last(tx, query.where(changes))
    return last if last and last.to_model == state.model else None


def cooling(tx: Transaction, stream: str) -> Swap | None:
    """The decision that the cooldown runs from: a rule's, or one that reached or failed servers."""
    c = swaps.c
    was_made = c.activated_at.is_not(None) | (c.state == SwapState.FAILED)
    was_chosen = c.trigger.not_in(sorted({*EDITS, Trigger.SERVING}))
    # A rule that repeats a waiting recommendation adds no row, so that one may not be the last.
    is_repeated = (c.phase == Phase.APPROVAL) & c.alert_id.is_not(None)
    kinds = (c.trigger == Trigger.RULE, is_repeated | (was_made & was_chosen))
    found = (_last(tx, swaps.select().filter_by(stream=stream).where(kind)) for kind in kinds)
    return max(filter(None, found), key=lambda swap: swap.cooldown_start, default=None)


def count_selected(tx: Transaction, stream: str, since: datetime) -> int:
    """How many models of the daemon's own choosing were activated."""
    query = sa.select(sa.func.count()).select_from(swaps).filter_by(stream=stream)
    query = query.where(swaps.c.activated_at > since, swaps.c.trigger.in_(sorted(SELECTED)))
    return tx.execute(query).scalar_one()


def history(
    database: Database, streams: Iterable[str], since: datetime | None, until: datetime | None
) -> Iterator[Swap]:
    return map(from_row, in_time_order(database, swaps, between(swaps, since, until), streams))


def from_row(row: Row) -> Swap:
    enums = {
        "trigger": Trigger(row.trigger),
        "state": SwapState(row.state),
        "phase": Phase(row.phase),
    }
    return Swap(**{**row._asdict(), **enums})


def _last(tx: Transaction, query: Query) -> Swap | None:
    row = tx.execute(query.order_by(swaps.c.id.desc()).limit(1)).first()
    return from_row(row) if row else None
