"""The journal of decisions."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from monitor.domain.assignment import Assignment
from monitor.domain.swaps import EDITS, SELECTED, Phase, Swap, SwapState, Trigger
from monitor.store.database import Database, Query, Row, Transaction, save_row
from monitor.store.paging import between, in_time_order
from monitor.store.schema.tables import swaps

_WAS_MADE = swaps.c.activated_at.is_not(None) | (swaps.c.state == SwapState.FAILED)
_WAS_CHOSEN = swaps.c.trigger.not_in(sorted({*EDITS, Trigger.SERVING}))
# A rule that repeats a waiting recommendation adds no row, so that one may not be the last.
_IS_REPEATED = (swaps.c.phase == Phase.APPROVAL) & swaps.c.alert_id.is_not(None)
_COOLING = (swaps.c.trigger == Trigger.RULE, _IS_REPEATED | (_WAS_MADE & _WAS_CHOSEN))
"""A cooldown follows a rule's decision, and one that reached or failed servers."""


def save(tx: Transaction, swap: Swap) -> Swap:
    return replace(swap, id=save_row(tx, swaps, vars(swap)))


def find(tx: Transaction, swap_id: int | None) -> Swap | None:
    return _last(tx, swaps.select().filter_by(id=swap_id)) if swap_id else None


def unfinished(tx: Transaction, stream: str) -> list[Swap]:
    phases = swaps.c.phase.in_(sorted(set(Phase) - {Phase.DONE}))
    query = swaps.select().filter_by(stream=stream).where(phases).order_by(swaps.c.id)
    return _all(tx, query)


def latest(tx: Transaction, stream: str, triggers: Collection[Trigger]) -> Swap | None:
    return next(iter(recent(tx, stream, triggers, 1)), None)


def recent(tx: Transaction, stream: str, triggers: Collection[Trigger], limit: int) -> list[Swap]:
    """Newest first."""
    query = swaps.select().filter_by(stream=stream).where(swaps.c.trigger.in_(sorted(triggers)))
    return _all(tx, query.order_by(swaps.c.id.desc()).limit(limit))


def joined_to(tx: Transaction, first: Swap) -> list[Swap]:
    query = swaps.select().filter_by(stream=first.stream, joins=first.id)
    return _all(tx, query.order_by(swaps.c.id))


def last_arrival(tx: Transaction, assignment: Assignment) -> Swap | None:
    """The swap that changed the assignment last, which a rollback of the stream undoes."""
    every = (assignment.default, *assignment.own.values())
    return find(tx, max(every, key=lambda active: active.generation).arrival)


def cooling(tx: Transaction, stream: str) -> Swap | None:
    """The decision that the cooldown runs from."""
    found = (_last(tx, swaps.select().filter_by(stream=stream).where(kind)) for kind in _COOLING)
    return max(filter(None, found), key=lambda swap: swap.cooldown_start, default=None)


def cooling_since(tx: Transaction, stream: str, since: datetime) -> list[Swap]:
    """The decisions whose cooldown began after this time, in that order."""
    query = swaps.select().filter_by(stream=stream).where(sa.or_(*_COOLING))
    found = _all(tx, query.where(swaps.c.phase_time > since))
    return sorted((s for s in found if s.cooldown_start > since), key=lambda s: s.cooldown_start)


def selected_since(tx: Transaction, stream: str, since: datetime) -> list[Swap]:
    """The activations of models of the daemon's own choosing."""
    query = swaps.select().filter_by(stream=stream).where(swaps.c.activated_at > since)
    return _all(tx, query.where(swaps.c.trigger.in_(sorted(SELECTED))))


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


def _all(tx: Transaction, query: Query) -> list[Swap]:
    return [from_row(row) for row in tx.execute(query)]
