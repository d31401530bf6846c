"""Derived models: where each came from, and the tensors in which it differs from its parent."""

from dataclasses import fields
from datetime import datetime

import sqlalchemy as sa

from monitor.domain.derived import DerivedModel
from monitor.store.database import Transaction
from monitor.store.schema.tables import baselines, derived_models, earlier_baselines, swaps


def add(tx: Transaction, stream: str, model: DerivedModel, changes: bytes) -> None:
    tx.execute(derived_models.insert().values(stream=stream, changes=changes, **vars(model)))


def listed(tx: Transaction, stream: str, **equal: str) -> list[DerivedModel]:
    """Oldest first. `equal` filters by column."""
    columns = [derived_models.c[field.name] for field in fields(DerivedModel)]
    query = sa.select(*columns).filter_by(stream=stream, **equal).order_by(derived_models.c.time)
    return [DerivedModel(*row) for row in tx.execute(query)]


def changes(tx: Transaction, stream: str, name: str) -> bytes | None:
    query = sa.select(derived_models.c.changes).filter_by(stream=stream, name=name)
    data: bytes | None = tx.scalar(query)
    return data


def last_activated(tx: Transaction, stream: str) -> dict[str, datetime]:
    """When each model last took over, as far as the journal of swaps goes back."""
    query = sa.select(swaps.c.to_model, sa.func.max(swaps.c.activated_at)).filter_by(stream=stream)
    return {name: time for name, time in tx.execute(query.group_by(swaps.c.to_model)) if time}


def remove(tx: Transaction, stream: str, name: str) -> None:
    tx.execute(derived_models.delete().filter_by(stream=stream, name=name))
    for table in (baselines, earlier_baselines):
        tx.execute(table.delete().filter_by(stream=stream, model=name))
