"""Stored baselines: a current one for each model, fingerprint and segment, and those before it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime

import sqlalchemy as sa

from monitor.domain.errors import NotFound
from monitor.store.database import Transaction
from monitor.store.schema.tables import baselines, earlier_baselines

MAX_FINGERPRINTS = 4
"""Kept for each model, so that going back to earlier weights or settings needs no calibration."""

MAX_EARLIER = 5
"""Replaced baselines kept for each model, fingerprint and segment."""


@dataclass(frozen=True)
class BaselineInfo:
    model: str
    fingerprint: str
    segment: str
    time: datetime
    samples: int
    labelled: bool
    digest: str

    @property
    def id(self) -> str:
        """What an operator calls it by."""
        return digest_of(repr((self.model, self.fingerprint, self.segment, self.digest)).encode())[
            :8
        ]

    @property
    def place(self) -> dict[str, str]:
        """One baseline at a time is current in a place."""
        return {"model": self.model, "fingerprint": self.fingerprint, "segment": self.segment}


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def save(tx: Transaction, stream: str, info: BaselineInfo, data: bytes) -> None:
    _make_current(tx, stream, info, data)
    of_model = {"stream": stream, "model": info.model}
    newest = (
        sa.select(baselines.c.fingerprint)
        .filter_by(**of_model)
        .group_by(baselines.c.fingerprint)
        .order_by(sa.func.max(baselines.c.time).desc())
        .limit(MAX_FINGERPRINTS)
    )
    kept = tx.scalars(newest).all()
    for table in (baselines, earlier_baselines):
        tx.execute(table.delete().filter_by(**of_model).where(table.c.fingerprint.not_in(kept)))


def restore(tx: Transaction, stream: str, baseline_id: str) -> BaselineInfo:
    """Make an earlier baseline the current one. Raises `NotFound`."""
    info = _named(earlier(tx, stream), baseline_id, f"{stream} has no earlier baseline")
    query = sa.select(earlier_baselines.c.data).filter_by(stream=stream, digest=info.digest)
    _make_current(tx, stream, info, tx.execute(query.limit(1)).scalar_one())
    return info


def drop(tx: Transaction, stream: str, baseline_id: str) -> BaselineInfo:
    """Make a current baseline an earlier one. Raises `NotFound`."""
    info = _named(catalogue(tx, stream), baseline_id, f"{stream} has no current baseline")
    _set_aside(tx, stream, info)
    return info


def catalogue(tx: Transaction, stream: str, **equal: str) -> list[BaselineInfo]:
    """The current baselines, oldest first. `equal` filters by column."""
    return _listed(tx, baselines, stream=stream, **equal)


def earlier(tx: Transaction, stream: str) -> list[BaselineInfo]:
    return _listed(tx, earlier_baselines, stream=stream)


def load(tx: Transaction, stream: str, digest: str) -> bytes | None:
    query = sa.select(baselines.c.data).filter_by(stream=stream, digest=digest).limit(1)
    data: bytes | None = tx.scalar(query)
    return data


def _listed(tx: Transaction, table: sa.Table, **equal: str) -> list[BaselineInfo]:
    columns = [table.c[field.name] for field in fields(BaselineInfo)]
    query = sa.select(*columns).filter_by(**equal).order_by(table.c.time)
    return [BaselineInfo(*row) for row in tx.execute(query)]


def _named(infos: Iterable[BaselineInfo], baseline_id: str, problem: str) -> BaselineInfo:
    for info in infos:
        if info.id == baseline_id:
            return info
    raise NotFound(f"{problem} {baseline_id}; `drift-monitor baselines` lists the ids")


def _make_current(tx: Transaction, stream: str, info: BaselineInfo, data: bytes) -> None:
    place = {"stream": stream, **info.place}
    for table in (baselines, earlier_baselines):  # a baseline learned twice is kept once
        tx.execute(table.delete().filter_by(**place, digest=info.digest))
    _set_aside(tx, stream, info)
    tx.execute(baselines.insert().values(stream=stream, data=data, **vars(info)))


def _set_aside(tx: Transaction, stream: str, info: BaselineInfo) -> None:
    """Move whichever baseline is current in the place of `info` to the earlier ones."""
    place, c = {"stream": stream, **info.place}, earlier_baselines.c
    current = baselines.select().filter_by(**place)
    tx.execute(earlier_baselines.insert().from_select(baselines.c.keys(), current))
    tx.execute(baselines.delete().filter_by(**place))
    newest = sa.select(c.id).filter_by(**place).order_by(c.id.desc()).limit(MAX_EARLIER)
    surplus = c.id.not_in(tx.scalars(newest).all())
    tx.execute(earlier_baselines.delete().filter_by(**place).where(surplus))
