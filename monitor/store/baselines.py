"""Stored baselines: one for each stream, model and segment, under a fingerprint."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from monitor.store.database import Transaction
from monitor.store.schema.tables import baselines

MAX_FINGERPRINTS = 4
"""Kept for each model, so that going back to earlier weights or settings needs no calibration."""


@dataclass(frozen=True)
class BaselineInfo:
    model: str
    fingerprint: str
    segment: str
    time: datetime
    samples: int
    labelled: bool
    digest: str


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def save(tx: Transaction, stream: str, info: BaselineInfo, data: bytes) -> None:
    place = {"stream": stream, "model": info.model}
    same = {"fingerprint": info.fingerprint, "segment": info.segment}
    tx.execute(baselines.delete().filter_by(**place, **same))
    tx.execute(baselines.insert().values(stream=stream, data=data, **vars(info)))
    newest = (
        sa.select(baselines.c.fingerprint)
        .filter_by(**place)
        .group_by(baselines.c.fingerprint)
        .order_by(sa.func.max(baselines.c.time).desc())
        .limit(MAX_FINGERPRINTS)
    )
    outdated = baselines.c.fingerprint.not_in(tx.scalars(newest).all())
    tx.execute(baselines.delete().filter_by(**place).where(outdated))


def catalogue(tx: Transaction, stream: str, **equal: str) -> list[BaselineInfo]:
    """Oldest first. `equal` filters by column."""
    columns = [column for column in baselines.c if column.name not in ("stream", "data")]
    query = sa.select(*columns).filter_by(stream=stream, **equal).order_by(baselines.c.time)
    return [BaselineInfo(**row._asdict()) for row in tx.execute(query)]


def load(tx: Transaction, stream: str, digest: str) -> bytes | None:
    query = sa.select(baselines.c.data).filter_by(stream=stream, digest=digest).limit(1)
    data: bytes | None = tx.scalar(query)
    return data
