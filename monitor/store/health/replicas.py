"""The running replicas: what each says of its loops, and the reloads asked of it."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from monitor.domain.health import ReplicaReport
from monitor.store.database import Transaction, database_time, upsert
from monitor.store.leases import Holder
from monitor.store.schema.tables import replicas

_KEPT = timedelta(hours=1)
"""A replica that was cut off from the database finds its row again, with any reload it missed."""


@dataclass(frozen=True)
class LiveReplica:
    holder: Holder
    report: ReplicaReport
    reloads_asked: int = 0


def save(tx: Transaction, me: Holder, report: ReplicaReport, good_for: timedelta) -> None:
    """Say that this replica is alive. Unless it says so again in time, it counts as gone."""
    now = database_time(tx)
    upsert(tx, replicas, {**me._asdict(), "expires": now + good_for, "report": report})
    tx.execute(replicas.delete().where(replicas.c.expires < now - _KEPT))


def remove(tx: Transaction, me: Holder) -> None:
    """The rows of vanished replicas go too, so that they are not blamed for an orderly stop."""
    tx.execute(replicas.delete().filter_by(**me._asdict()))
    tx.execute(replicas.delete().where(replicas.c.expires < database_time(tx)))


def last_vanished(tx: Transaction) -> str | None:
    """The host of the last replica that fell silent without stopping in order."""
    query = sa.select(replicas.c.host).where(replicas.c.expires <= database_time(tx))
    host: str | None = tx.scalar(query.order_by(replicas.c.expires.desc()).limit(1))
    return host


def live(tx: Transaction) -> list[LiveReplica]:
    """Oldest first."""
    query = replicas.select().where(replicas.c.expires > database_time(tx))
    return [
        LiveReplica(Holder(row.host, row.pid, row.started), row.report, row.reloads_asked)
        for row in tx.execute(query.order_by(replicas.c.started))
    ]


def ask_to_reload(tx: Transaction) -> list[LiveReplica]:
    """Returns the live replicas. Each has answered once its report names this `reloads_asked`."""
    tx.execute(replicas.update().values(reloads_asked=replicas.c.reloads_asked + 1))
    return live(tx)
