"""How much each stream has read, and how far behind it is."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from monitor.domain.records import labels_of
from monitor.store.database import Database, Transaction
from monitor.store.paging import between, in_time_order
from monitor.store.schema.tables import gaps, partitions, rejections, traffic

LAG_FRESH_FOR = timedelta(minutes=1)


@dataclass(frozen=True)
class IntakeCounts:
    records: int
    samples: int
    rejected: int
    rejected_rows: int  # of records whose other rows counted
    sampled_out: int
    lost: int  # dropped by the source before they were read
    last_read_at: datetime | None


def counts(tx: Transaction, stream: str) -> IntakeCounts:
    rows = tx.execute(partitions.select().filter_by(stream=stream)).all()
    lost = sa.select(sa.func.sum(gaps.c.stop - gaps.c.start))
    return IntakeCounts(
        records=sum(row.records for row in rows),
        samples=sum(row.samples for row in rows),
        rejected=sum(row.rejected for row in rows),
        rejected_rows=sum(row.rejected_rows for row in rows),
        sampled_out=sum(row.sampled_out for row in rows),
        lost=int(tx.scalar(lost.filter_by(stream=stream, sampled_out=0)) or 0),
        last_read_at=max((row.last_read_at for row in rows if row.last_read_at), default=None),
    )


def lag(tx: Transaction, stream: str, fresh_since: datetime) -> int | None:
    """Unread records, or None unless every partition has reported since `fresh_since`."""
    rows = tx.execute(partitions.select().filter_by(stream=stream)).all()
    if not rows or any(row.lag_at is None or row.lag_at < fresh_since for row in rows):
        return None
    return sum(row.lag for row in rows)


def records_since(tx: Transaction, stream: str, since: datetime) -> int:
    query = sa.select(sa.func.sum(traffic.c.records)).filter_by(stream=stream)
    return int(tx.scalar(query.where(traffic.c.minute >= since)) or 0)


def rejection_rate(tx: Transaction, stream: str, since: datetime) -> float | None:
    """The share of records rejected, or of rows if that is larger. None without records."""
    names = ("rejected", "records", "rejected_rows", "samples")
    query = sa.select(*(sa.func.sum(traffic.c[name]) for name in names))
    query = query.filter_by(stream=stream).where(traffic.c.minute >= since)
    rejected, records, rows, samples = (int(total or 0) for total in tx.execute(query).one())
    return max(rejected / records, rows / max(rows + samples, 1)) if records else None


def rejected(
    database: Database, streams: Collection[str], since: datetime | None, until: datetime | None
) -> Iterator[dict[str, Any]]:
    """The streams' rejections, with those of their label sources, oldest first."""
    names, query = [*streams, *map(labels_of, streams)], between(rejections, since, until)
    return (row._asdict() for row in in_time_order(database, rejections, query, names))
