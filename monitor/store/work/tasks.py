"""The tasks that wait for a replica, and the results that wait for the controller."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import sqlalchemy as sa

from monitor.domain.tasks import Purpose, Task, TaskResult
from monitor.store.database import Transaction, save_row
from monitor.store.schema.tables import leases, tasks


def add(tx: Transaction, task: Task) -> Task:
    return replace(task, id=save_row(tx, tasks, vars(task)))


def listed(tx: Transaction, stream: str, purposes: Collection[Purpose]) -> list[Task]:
    """Oldest first."""
    query = tasks.select().filter_by(stream=stream).where(tasks.c.purpose.in_(sorted(purposes)))
    rows = tx.execute(query.order_by(tasks.c.id))
    return [Task(**{**row._asdict(), "purpose": Purpose(row.purpose)}) for row in rows]


def is_open(tx: Transaction, task: Task) -> bool:
    query = sa.select(tasks.c.id).where(tasks.c.id == task.id, tasks.c.result.is_(None))
    return tx.scalar(query) is not None


def streams_waiting(tx: Transaction) -> set[str]:
    return set(tx.scalars(sa.select(tasks.c.stream).where(tasks.c.result.is_(None)).distinct()))


def finish(tx: Transaction, task: Task, result: TaskResult) -> None:
    tx.execute(tasks.update().filter_by(id=task.id).values(result=result))


def forget_claim(tx: Transaction, task: Task) -> None:
    tx.execute(leases.delete().filter_by(name=task.lease))


def remove(tx: Transaction, done: Iterable[Task]) -> None:
    """Their leases go too, so a replica that is still at work on one can write no more."""
    if names := {task.id: task.lease for task in done}:
        # A replica locks its lease and then its task, so the same order rules out a deadlock.
        tx.execute(leases.delete().where(leases.c.name.in_(names.values())))
        tx.execute(tasks.delete().where(tasks.c.id.in_(names)))
