"""A signal over time and across segments, downsampled in SQL so that its extremes survive."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from monitor.domain.signals import Signal
from monitor.store.charts.resolution import Plan, Scope, plan_chart, plan_summary, unix_seconds
from monitor.store.charts.rollups import LARGEST, steps_of
from monitor.store.database import Row, Transaction
from monitor.store.schema.rollup_tables import DAY, HOUR, RAW, series, signal_rollups
from monitor.store.schema.tables import windows

_SUMMARY_BUCKETS = 72


@dataclass(frozen=True)
class Summary:
    """Some windows together. Undersized ones count only where there are no others."""

    min: float
    mean: float  # weighted by samples
    max: float
    windows: int
    samples: int
    undersized: bool


@dataclass(frozen=True)
class Series:
    plan: Plan
    points: list[tuple[datetime, Summary]]


@dataclass(frozen=True)
class Contents:
    """What a stream's history holds."""

    first: datetime | None
    last: datetime | None
    signals: list[str]
    layers: list[str]
    models: list[str]


def over_time(tx: Transaction, scope: Scope, signal: str, points: int) -> Series:
    plan = plan_chart(tx, scope, points, steps_of(whole=scope.segment is None, layers=False))
    rows = _rows(tx, scope, plan, signal)
    if plan.step == RAW:
        each = tx.execute(sa.select(rows).order_by(rows.c.time, rows.c.id))
        return Series(plan, [(row.time, _summary(row)) for row in each])
    buckets = _grouped(tx, rows, plan.bucket(rows.c.start))
    return Series(plan, [(plan.start_of(at), buckets[at]) for at in sorted(buckets)])


def by_segment(tx: Transaction, scope: Scope, signal: str) -> tuple[Plan, dict[str, Summary]]:
    plan = plan_summary(tx, scope, _SUMMARY_BUCKETS, steps_of(whole=False, layers=False))
    rows = _rows(tx, scope, plan, signal, each_segment=True)
    return plan, _grouped(tx, rows, rows.c.segment)


def by_model(tx: Transaction, scope: Scope, points: int) -> tuple[Plan, dict[str, list[datetime]]]:
    """When each model scored windows, in the order in which they first did."""
    plan = plan_chart(tx, scope, points, steps_of(whole=scope.segment is None, layers=False))
    c = _rows(tx, scope, plan, Signal.DRIFT).c
    when = (c.time if plan.step == RAW else plan.bucket(c.start)).label("point")
    times = defaultdict(list)
    for at, model in sorted(map(tuple, tx.execute(sa.select(when, c.model).distinct()))):
        times[model].append(at if plan.step == RAW else plan.start_of(at))
    return plan, times


def contents(tx: Transaction, stream: str) -> Contents:
    whole = series.select().filter_by(stream=stream, whole=True).order_by(series.c.id)
    found = tx.execute(whole).all()
    first, last = extent(tx, stream)
    return Contents(
        first=first,
        last=last,
        signals=sorted({row.name for row in found if row.layers is None}),
        layers=_unique(layer for row in found for layer in row.layers or ()),
        models=_unique(row.model for row in found),
    )


def extent(tx: Transaction, stream: str) -> tuple[datetime | None, datetime | None]:
    """The times of the oldest and the newest window, as exactly as they are still known."""
    first, last = (
        tx.scalar(sa.select(end(windows.c.time)).filter_by(stream=stream))
        for end in (sa.func.min, sa.func.max)
    )
    for step in (HOUR, DAY):
        oldest, newest = (_end(tx, stream, step, end) for end in (sa.func.min, sa.func.max))
        if oldest is None or newest is None:
            continue
        if first is None or first.timestamp() >= oldest + step:
            first = datetime.fromtimestamp(oldest, UTC)
        if last is None or last.timestamp() < newest:
            last = datetime.fromtimestamp(newest + step - 1, UTC)
    return first, last


def _end(tx: Transaction, stream: str, step: int, end: Any) -> int | None:
    c = signal_rollups.c
    of_series = sa.select(end(c.start)).where(c.series == series.c.id, c.step == step)
    query = sa.select(end(of_series.scalar_subquery())).select_from(series)
    start: int | None = tx.scalar(query.filter_by(stream=stream, whole=True, segment=""))
    return start


def _rows(
    tx: Transaction, scope: Scope, plan: Plan, signal: str, *, each_segment: bool = False
) -> sa.Subquery:
    """Windows or buckets, with the same columns."""
    if plan.source != RAW:
        query = sa.select(signal_rollups, series.c.segment, series.c.model, series.c.undersized)
        query = query.join_from(series, signal_rollups, signal_rollups.c.series == series.c.id)
        query = query.where(series.c.name == signal, *scope.of_series(each_segment=each_segment))
        return query.where(*plan.of_buckets(signal_rollups)).subquery()
    c = windows.c
    value = c.drift if signal == Signal.DRIFT else c.signals[signal].as_float()
    bounded = sa.case((value > LARGEST, LARGEST), (value < -LARGEST, -LARGEST), else_=value)
    query = sa.select(
        *(c.id, c.time, c.segment, c.model, c.samples),
        unix_seconds(tx, c.time).label("start"),
        (c.samples < scope.min_samples).label("undersized"),
        sa.literal(1).label("windows"),
        (bounded * c.samples).label("total"),
        bounded.label("low"),
        bounded.label("high"),
    )
    return query.where(*scope.of_windows(), value.is_not(None)).subquery()


def _grouped(tx: Transaction, rows: sa.Subquery, by: sa.ColumnElement[Any]) -> dict[Any, Summary]:
    c, key = rows.c, by.label("key")
    query = sa.select(
        key,
        c.undersized,
        sa.func.min(c.low).label("low"),
        sa.func.max(c.high).label("high"),
        *(sa.func.sum(c[name]).label(name) for name in ("total", "samples", "windows")),
    )
    found = tx.execute(query.group_by(key, c.undersized))
    full_last = sorted(found, key=lambda row: not row.undersized)
    return {row.key: _summary(row) for row in full_last}


def _summary(row: Row) -> Summary:
    low, high, samples = float(row.low), float(row.high), int(row.samples)
    mean = min(max(row.total / samples, low), high)
    return Summary(low, mean, high, int(row.windows), samples, bool(row.undersized))


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
