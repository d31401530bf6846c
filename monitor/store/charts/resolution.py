"""Choosing what to read for a range, so that the cost depends on the points asked for alone."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from monitor.store.database import Transaction
from monitor.store.schema.rollup_tables import DAY, HOUR, MINUTE, RAW, horizons, series
from monitor.store.schema.tables import windows

MAX_RAW_WINDOWS = 3000
"""A range with more windows than this is read from roll-ups."""

_ROUND_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(count * MINUTE for count in (1, 2, 5, 10, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
)

Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Scope:
    """Which windows a chart is about. Both ends of the range are included."""

    stream: str
    since: datetime
    until: datetime
    min_samples: int
    segment: str | None = None
    model: str | None = None

    def of_windows(self) -> list[Condition]:
        c = windows.c
        conditions = [c.stream == self.stream, c.time >= self.since, c.time <= self.until]
        if self.segment is not None:
            conditions.append(c.segment == self.segment)
        if self.model is not None:
            conditions.append(c.model == self.model)
        return conditions

    def of_series(self, *, each_segment: bool = False) -> list[Condition]:
        c = series.c
        whole = self.segment is None and not each_segment
        conditions = [c.stream == self.stream, c.whole == whole]
        if not each_segment:
            conditions.append(c.segment == (self.segment or ""))
        if self.model is not None:
            conditions.append(c.model == self.model)
        return conditions


@dataclass(frozen=True)
class Plan:
    source: int  # the step of the roll-up to read, or RAW
    step: int  # seconds to a point, or RAW for a point for each window
    first: int  # the Unix times of the range's first and last second
    last: int

    @property
    def origin(self) -> int:
        """Buckets start at multiples of the step, so they stay put as a live range moves on."""
        return self.first - self.first % (self.step or 1)

    def bucket(self, seconds: Any) -> Any:
        """The bucket of a Unix time, which may be a number or SQL."""
        return (seconds - self.origin) // self.step

    def start_of(self, bucket: int) -> datetime:
        return datetime.fromtimestamp(self.origin + bucket * self.step, UTC)

    def of_buckets(self, table: sa.Table) -> list[Condition]:
        """The rows of the roll-up that overlap the range."""
        c = table.c
        return [c.step == self.source, c.start.between(self.first - self.source + 1, self.last)]


def plan_chart(tx: Transaction, scope: Scope, points: int, steps: Sequence[int]) -> Plan:
    """At most `points` points, from the windows or from one of the roll-ups in `steps`."""
    first, last = _ends(scope)
    complete, count = _complete(tx, scope, steps), _count(tx, scope)
    step = round_step(first, last, points)
    if RAW in complete and count <= MAX_RAW_WINDOWS:
        return Plan(RAW, RAW if count <= points else step, first, last)
    rolled = [each for each in complete if each != RAW]
    step = max(step, rolled[0])
    return Plan(max(each for each in rolled if step % each == 0), step, first, last)


def plan_summary(tx: Transaction, scope: Scope, buckets: int, steps: Sequence[int]) -> Plan:
    """The finest source that covers the range in about `buckets` buckets."""
    first, last = _ends(scope)
    complete = _complete(tx, scope, steps)
    if RAW in complete and _count(tx, scope) <= MAX_RAW_WINDOWS:
        return Plan(RAW, RAW, first, last)
    source = next((step for step in complete if step and step * buckets >= last - first), DAY)
    return Plan(source, source, first, last)


def round_step(first: int, last: int, points: int) -> int:
    """The least round number of seconds that cuts a range into at most `points` buckets.

    >>> round_step(0, 86_399, 300)
    300
    """
    days = itertools.count(DAY * max((last - first) // DAY // points, 1), DAY)
    steps = itertools.chain(_ROUND_STEPS, days)
    return next(step for step in steps if last // step - first // step < points)


def unix_seconds(tx: Transaction, time: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """A time as whole seconds, rounded down."""
    if tx.dialect.name == "sqlite":  # which would round 59.9996 up, given the fraction
        return sa.cast(sa.func.strftime("%s", sa.func.substr(time, 1, 19)), sa.BigInteger)
    return sa.cast(sa.func.floor(sa.func.date_part("epoch", time)), sa.BigInteger)


def _ends(scope: Scope) -> tuple[int, int]:
    return math.floor(scope.since.timestamp()), math.floor(scope.until.timestamp())


def _complete(tx: Transaction, scope: Scope, steps: Sequence[int]) -> list[int]:
    """The sources from which retention has taken nothing in the range, or else the daily one."""
    query = sa.select(horizons.c.step).filter_by(stream=scope.stream)
    pruned = set(tx.scalars(query.where(horizons.c.time >= scope.since))) - {DAY}
    return [step for step in (RAW, *steps) if step not in pruned]


def _count(tx: Transaction, scope: Scope) -> int:
    """The windows in the scope, but no more than tells that they are too many."""
    some = sa.select(windows.c.time).where(*scope.of_windows()).order_by(windows.c.time)
    counted = some.limit(MAX_RAW_WINDOWS + 1).subquery()
    return tx.execute(sa.select(sa.func.count()).select_from(counted)).scalar_one()
