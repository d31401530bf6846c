"""Leases: rows that say which process may act, on the database's clock."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from monitor.domain.errors import Fenced
from monitor.store.database import Query, Transaction, database_time, insert
from monitor.store.schema.tables import leases

_EXTEND = leases.update().filter_by(name=sa.bindparam("lease"), epoch=sa.bindparam("held"))


class Holder(NamedTuple):
    host: str
    pid: int
    started: float  # tells a process from an earlier one with the same pid


def acquire(
    tx: Transaction, name: str, me: Holder, length: timedelta, is_gone: Callable[[Holder], bool]
) -> int | None:
    """Take the lease if it has expired or its holder is gone. Returns the new epoch."""
    never_held = {"name": name, "epoch": 0, "expires": database_time(tx), **me._asdict()}
    tx.execute(insert(tx, leases).values(never_held).on_conflict_do_nothing())
    row = tx.execute(_select(name).with_for_update()).one()
    is_held = row.epoch and row.expires > database_time(tx)
    if is_held and not is_gone(Holder(row.host, row.pid, row.started)):
        return None
    epoch: int = row.epoch + 1
    taken = {"epoch": epoch, "expires": database_time(tx) + length, **me._asdict()}
    tx.execute(leases.update().where(leases.c.name == name).values(taken))
    return epoch


def extend(tx: Transaction, name: str, epoch: int, length: timedelta) -> bool:
    """Let the lease expire `length` from now. False if another process has taken it."""
    values = {"lease": name, "held": epoch, "expires": database_time(tx) + length}
    return tx.execute(_EXTEND, values).rowcount == 1


def fence(tx: Transaction, name: str, epoch: int) -> None:
    """Check the epoch, and keep anyone from taking the lease until this transaction ends."""
    mine = _select(name).where(leases.c.epoch == epoch).with_for_update(read=True, key_share=True)
    if tx.execute(mine).first() is None:
        raise Fenced(f"another replica has taken the {name} lease")


def holder(tx: Transaction, name: str) -> Holder | None:
    """Who holds the lease now."""
    row = tx.execute(_select(name).where(leases.c.expires > database_time(tx))).first()
    return Holder(row.host, row.pid, row.started) if row else None


def expiry(tx: Transaction, name: str) -> datetime | None:
    """When the lease ends or ended. None if nobody has ever held it."""
    row = tx.execute(_select(name)).first()
    return row.expires if row else None


def _select(name: str) -> Query:
    return leases.select().where(leases.c.name == name)
