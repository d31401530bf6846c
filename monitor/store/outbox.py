"""Messages waiting to be delivered, written in the transaction that caused them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from monitor.domain.decisions import Activation
from monitor.domain.messages import Message
from monitor.store.database import Row, Transaction
from monitor.store.schema.tables import outbox

Payload = Message | Activation
_PAYLOAD = TypeAdapter[Payload](Payload)


@dataclass(frozen=True)
class Queued:
    id: int
    attempts: int
    payload: Payload
    sealed: bool  # until then it may still be joined with others, and is not sent
    held: bool  # by a silence


def add(
    tx: Transaction,
    destinations: Iterable[str],
    subject: str,
    payload: Payload,
    now: datetime,
    *,
    sealed: bool = True,
    held: bool = False,
) -> None:
    """Queue a copy for each destination. Those with one subject arrive in the order queued."""
    row: dict[str, Any] = {"stream": payload.stream, "time": now, "attempts": 0, "due": now}
    row |= {"subject": subject, "payload": _PAYLOAD.dump_python(payload, mode="json")}
    row |= {"sealed": sealed, "held": held}
    if rows := [{**row, "destination": destination} for destination in destinations]:
        tx.execute(outbox.insert(), rows)


def due(tx: Transaction, destination: str, now: datetime, limit: int) -> list[Queued]:
    """The first message of each subject, if its time has come.

    Those tried least come first, so that one that is always refused holds up no others.
    """
    firsts = sa.select(sa.func.min(outbox.c.id))
    firsts = firsts.filter_by(destination=destination, sealed=True, held=False)
    query = outbox.select().where(outbox.c.id.in_(firsts.group_by(outbox.c.subject)))
    query = query.where(outbox.c.due <= now).order_by(outbox.c.attempts, outbox.c.id).limit(limit)
    return [_from_row(row) for row in tx.execute(query)]


def messages(tx: Transaction, **equal: Any) -> list[tuple[Queued, Message]]:
    """What waits for notifiers, oldest first. `equal` filters by column."""
    found = map(_from_row, tx.execute(outbox.select().filter_by(**equal).order_by(outbox.c.id)))
    return [(each, each.payload) for each in found if isinstance(each.payload, Message)]


def has_unsealed(tx: Transaction, destination: str) -> bool:
    query = sa.select(outbox.c.id).filter_by(destination=destination, sealed=False, held=False)
    return tx.scalar(query.limit(1)) is not None


def seal(tx: Transaction, payloads: Mapping[int, Message], now: datetime) -> None:
    """Give these rows what they are to send. Their wait for a group was no failure to deliver."""
    rows = [
        {"row": row, "payload": _PAYLOAD.dump_python(payload, mode="json"), "sealed": True}
        for row, payload in payloads.items()
    ]
    tx.execute(outbox.update().filter_by(id=sa.bindparam("row")).values(time=now), rows)


def reword(tx: Transaction, row: int, message: Message) -> None:
    """Only before it is sealed, since every try of a message must be the same."""
    payload = _PAYLOAD.dump_python(message, mode="json")
    tx.execute(outbox.update().filter_by(id=row, sealed=False).values(payload=payload))


def update(tx: Transaction, ids: Iterable[int], **changes: Any) -> None:
    if rows := [{"row": each} for each in ids]:
        tx.execute(outbox.update().filter_by(id=sa.bindparam("row")).values(changes), rows)


def remove(tx: Transaction, ids: Iterable[int]) -> None:
    if rows := [{"row": each} for each in ids]:
        tx.execute(outbox.delete().filter_by(id=sa.bindparam("row")), rows)


def postpone(tx: Transaction, delivery: Queued, until: datetime, error: str) -> None:
    update(tx, [delivery.id], attempts=delivery.attempts + 1, due=until, error=error)


def make_due(tx: Transaction, destination: str, now: datetime) -> None:
    later = outbox.update().filter_by(destination=destination).where(outbox.c.due > now)
    tx.execute(later.values(due=now))


def _from_row(row: Row) -> Queued:
    payload = _PAYLOAD.validate_python(row.payload)
    return Queued(row.id, row.attempts, payload, row.sealed, row.held)


def is_waiting(tx: Transaction, destination: str) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(outbox.c.destination == destination))))
