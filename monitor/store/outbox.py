"""Messages waiting to be delivered, written in the transaction that caused them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from monitor.domain.decisions import Activation
from monitor.domain.messages import Message
from monitor.store.database import Transaction
from monitor.store.schema.tables import outbox

Payload = Message | Activation
_PAYLOAD = TypeAdapter[Payload](Payload)


@dataclass(frozen=True)
class Delivery:
    id: int
    attempts: int
    payload: Payload


def add(
    tx: Transaction, destinations: Iterable[str], subject: str, payload: Payload, now: datetime
) -> None:
    """Queue a copy for each destination. Those with one subject arrive in the order queued."""
    row: dict[str, Any] = {"stream": payload.stream, "time": now, "attempts": 0, "due": now}
    row |= {"subject": subject, "payload": _PAYLOAD.dump_python(payload, mode="json")}
    if rows := [{**row, "destination": destination} for destination in destinations]:
        tx.execute(outbox.insert(), rows)


def due(tx: Transaction, destination: str, now: datetime, limit: int) -> list[Delivery]:
    """The first message of each subject, if its time has come.

    Those tried least come first, so that one that is always refused holds up no others.
    """
    firsts = sa.select(sa.func.min(outbox.c.id)).filter_by(destination=destination)
    query = outbox.select().where(outbox.c.id.in_(firsts.group_by(outbox.c.subject)))
    query = query.where(outbox.c.due <= now).order_by(outbox.c.attempts, outbox.c.id).limit(limit)
    return [
        Delivery(row.id, row.attempts, _PAYLOAD.validate_python(row.payload))
        for row in tx.execute(query)
    ]


def remove(tx: Transaction, delivered: Iterable[Delivery]) -> None:
    tx.execute(outbox.delete().where(outbox.c.id.in_([each.id for each in delivered])))


def postpone(tx: Transaction, delivery: Delivery, until: datetime, error: str) -> None:
    update = outbox.update().filter_by(id=delivery.id)
    tx.execute(update.values(attempts=delivery.attempts + 1, due=until, error=error))


def make_due(tx: Transaction, destination: str, now: datetime) -> None:
    update = outbox.update().filter_by(destination=destination).where(outbox.c.due > now)
    tx.execute(update.values(due=now))
