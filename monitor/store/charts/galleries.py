"""The examples that are kept of alerts. They are the only inputs that the database ever holds."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.store.database import Row, Transaction, upsert
from monitor.store.schema.tables import alerts, galleries

MAX_GALLERIES = 100
"""Of each stream: those of its newest alerts."""


def next_alert(tx: Transaction, stream: str, rules: Collection[str]) -> Row | None:
    """Among the newest alerts that these rules fired, one that has no row here."""
    c = alerts.c
    newest = sa.select(c.id).where(c.stream == stream, c.rule.in_(rules), c.fired_at.is_not(None))
    ids = set(tx.scalars(newest.order_by(c.id.desc()).limit(MAX_GALLERIES)))
    ids -= set(tx.scalars(sa.select(galleries.c.alert_id).filter_by(stream=stream)))
    return tx.execute(alerts.select().filter_by(id=max(ids))).first() if ids else None


def add(tx: Transaction, stream: str, alert_id: int, gallery: Any, now: datetime) -> None:
    upsert(tx, galleries, {"stream": stream, "alert_id": alert_id, "time": now, "gallery": gallery})
    ids = sa.select(galleries.c.alert_id).filter_by(stream=stream)
    newest = tx.scalars(ids.order_by(galleries.c.alert_id.desc()).limit(MAX_GALLERIES)).all()
    tx.execute(galleries.delete().filter_by(stream=stream).where(galleries.c.alert_id < newest[-1]))


def blank(tx: Transaction, table: sa.Table, expired: sa.ColumnElement[bool]) -> int:
    """The row stays without its inputs, or the alert's examples would be kept anew."""
    return tx.execute(table.update().where(expired).values(gallery=None)).rowcount


def find(tx: Transaction, stream: str, alert_id: int) -> Any:
    return tx.scalar(sa.select(galleries.c.gallery).filter_by(stream=stream, alert_id=alert_id))
