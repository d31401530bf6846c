"""Runs of stored windows, which may be too long to read whole."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.domain.alerts import Alert, Builtin
from monitor.domain.swaps import Phase, Trigger
from monitor.domain.windows import Window
from monitor.store.charts.listings import swap_is_for
from monitor.store.database import Query, Row, Transaction
from monitor.store.schema.tables import alerts, swaps, windows
from monitor.store.windows import from_row

_GOLDEN = 2_654_435_761  # 2³² over the golden ratio, whose multiples scatter ids evenly


@dataclass(frozen=True)
class Stretch:
    """Some of a stream's windows. Each bound is included, and None leaves it open."""

    stream: str
    segment: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    began: datetime | None = None  # a bound on the first record's time, as `since` is on the last's
    # The windows of one record share its time, so these order those at `since` and at `until`.
    first_id: int | None = None
    last_id: int | None = None


class StretchSize(NamedTuple):
    windows: int
    samples: int


def size(tx: Transaction, stretch: Stretch) -> StretchSize:
    query = _select(stretch, sa.func.count(), sa.func.sum(windows.c.samples))
    count, samples = tx.execute(query).one()
    return StretchSize(count, int(samples or 0))


def oldest(tx: Transaction, stretch: Stretch) -> Window | None:
    query = _select(stretch, windows).order_by(windows.c.time, windows.c.id)
    row = tx.execute(query.limit(1)).first()
    return from_row(row) if row else None


def newest(tx: Transaction, stretch: Stretch, limit: int) -> list[Window]:
    return list(map(from_row, tx.execute(_newest(stretch, windows).limit(limit))))


def newest_signals(
    tx: Transaction, stretch: Stretch, limit: int
) -> Sequence[Mapping[str, float | None]]:
    return tx.scalars(_newest(stretch, windows.c.signals).limit(limit)).all()


def scattered(tx: Transaction, stretch: Stretch, limit: int) -> list[int]:
    """Ids in an order of which any start is spread over the stretch, and stays as that grows."""
    place = sa.cast(windows.c.id % (1 << 31), sa.BigInteger) * _GOLDEN % (1 << 32)
    return list(tx.scalars(_select(stretch, windows.c.id).order_by(place).limit(limit)))


def among(tx: Transaction, stretch: Stretch, ids: Collection[int]) -> set[int]:
    return set(tx.scalars(_select(stretch, windows.c.id).where(windows.c.id.in_(ids))))


def peak(tx: Transaction, stretch: Stretch, min_samples: int) -> Row | None:
    """The window of the highest drift. Undersized ones, which are noisy, come last."""
    c = windows.c
    order = (c.samples < min_samples, c.drift.desc().nulls_last(), c.id)
    found = tx.scalar(_select(stretch, c.id).order_by(*order).limit(1))
    return tx.execute(windows.select().filter_by(id=found)).first()


def alerts_up_to(
    tx: Transaction, stream: str, segment: str, time: datetime, limit: int
) -> Sequence[Row]:
    """The segment's alerts whose first breach is not after `time`, newest first."""
    query = alerts.select().filter_by(stream=stream, segment=segment).where(alerts.c.time <= time)
    return tx.execute(query.order_by(alerts.c.time.desc()).limit(limit)).all()


def last_explained(tx: Transaction, stream: str, before_id: int) -> Row | None:
    """The last alert of a rule on windows to have fired before the given one was raised."""
    c = alerts.c
    query = alerts.select().filter_by(stream=stream).where(c.id < before_id)
    query = query.where(c.rule.not_in(list(Builtin)), c.explanation["began"].as_string() != "")
    return tx.execute(query.order_by(c.id.desc()).limit(1)).first()


def decisions_during(tx: Transaction, alert: Alert, limit: int) -> Sequence[Row]:
    """The newest that the alert led to, or that were made or waited for its segment meanwhile."""
    c = swaps.c
    meanwhile = c.trigger.in_([Trigger.RULE, Trigger.REQUEST]) & (
        (c.phase_time >= alert.fired_at) | (c.phase != Phase.DONE)
    )
    if alert.resolved_at:
        meanwhile &= c.time <= alert.resolved_at
    if alert.segment:
        meanwhile &= swap_is_for(tx, alert.segment)
    if alert.rule not in list(Builtin):  # a model that served already is no answer to the alert
        meanwhile &= c.activated_at.is_(None) | (c.activated_at >= alert.fired_at)
    query = (
        swaps.select().filter_by(stream=alert.stream).where((c.alert_id == alert.id) | meanwhile)
    )
    return tx.execute(query.order_by(c.id.desc()).limit(limit)).all()


def _newest(stretch: Stretch, *columns: Any) -> Query:
    return _select(stretch, *columns).order_by(windows.c.time.desc(), windows.c.id.desc())


def _select(stretch: Stretch, *columns: Any) -> Query:
    c = windows.c
    query = sa.select(*columns).select_from(windows).where(c.stream == stretch.stream)
    if stretch.segment is not None:
        query = query.where(c.segment == stretch.segment)
    if stretch.began:
        query = query.where(c.began >= stretch.began, c.time >= stretch.began)
    if stretch.since:
        query = query.where(c.time >= stretch.since)
        if stretch.first_id is not None:
            query = query.where((c.time > stretch.since) | (c.id >= stretch.first_id))
    if stretch.until:
        query = query.where(c.time <= stretch.until)
        if stretch.last_id is not None:
            query = query.where((c.time < stretch.until) | (c.id <= stretch.last_id))
    return query
