"""The controller's job of keeping every table bounded."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
import structlog

from monitor.config.retention import RetentionSettings
from monitor.config.root import Config
from monitor.config.stream.labels import LabelSettings
from monitor.domain.messages import publish_destination
from monitor.domain.records import labels_of
from monitor.runtime.lease import Leadership
from monitor.store.charts import galleries
from monitor.store.charts.resolution import Condition
from monitor.store.charts.rollups import STEPS
from monitor.store.database import Transaction
from monitor.store.labels import OF_SAMPLE
from monitor.store.schema import tables
from monitor.store.schema.rollup_tables import DAY, HOUR, layer_rollups, signal_rollups
from monitor.store.upkeep import retention

REQUESTS_KEPT = timedelta(days=1)

log = structlog.get_logger()


def _remove(tx: Transaction, table: sa.Table, expired: Condition) -> int:
    return len(retention.remove(tx, table, expired))


class _Chore(NamedTuple):
    table: sa.Table
    expired: Condition
    remove: Callable[[Transaction, sa.Table, Condition], int] = _remove


def apply_retention(leadership: Leadership, config: Config, now: datetime) -> bool:
    """Remove a batch of each kind of expired row. Returns whether more may remain."""
    with leadership.write() as tx:
        chores = list(_by_time_stored(tx, config.retention, now))
    # Looking needs no lock, and mostly finds nothing.
    with leadership.database.read() as tx:
        chores += [*_of_rollups(config.retention, now), _of_outbox(config, now)]
        names = {*retention.stream_names(tx), *config.streams}
        for stream in names | set(map(labels_of, names)):
            chores += _of_stream(tx, config, stream, now)
        due = [chore for chore in chores if retention.any_row(tx, chore.table, chore.expired)]
    more = False
    for table, expired, remove in due:
        with leadership.write() as tx:
            removed = remove(tx, table, expired)
        log.debug("expired rows removed", table=table.name, rows=removed)
        more |= removed == retention.BATCH
    return more


def _by_time_stored(tx: Transaction, keep: RetentionSettings, now: datetime) -> Iterator[_Chore]:
    """The tables whose times are those of records, which may be old when they arrive."""
    windows, rejections, alerts = tables.windows, tables.rejections, tables.alerts
    old = retention.stored_before(tx, windows, keep.windows, now)
    yield _Chore(windows, old & windows.c.evaluated, retention.remove_windows)
    yield _Chore(rejections, retention.stored_before(tx, rejections, keep.rejections, now))
    old = retention.stored_before(tx, alerts, keep.events, now)
    yield _Chore(alerts, old & (alerts.c.resolved_at < now - keep.events))


def _of_rollups(keep: RetentionSettings, now: datetime) -> Iterator[_Chore]:
    for step in STEPS:
        before = now - {HOUR: keep.hourly, DAY: keep.daily}.get(step, keep.windows)
        for table in (signal_rollups, layer_rollups):
            expired = (table.c.step == step) & (table.c.stored <= int(before.timestamp()))
            yield _Chore(table, expired, retention.remove_rollups)


def _of_outbox(config: Config, now: datetime) -> _Chore:
    publishers = [publish_destination(name) for name, s in config.streams.items() if s.swap.publish]
    expired = retention.undelivered(
        now - config.retention.undelivered, publishers, config.streams.keys()
    )
    return _Chore(tables.outbox, expired, _give_up)


def _of_stream(tx: Transaction, config: Config, stream: str, now: datetime) -> Iterator[_Chore]:
    keep, settings = config.retention, config.streams.get(stream)
    wait = (settings.labels if settings and settings.labels else LabelSettings()).wait
    for time, age in (
        (tables.gaps.c.time, keep.windows),
        (tables.traffic.c.minute, keep.traffic),
        (tables.actions.c.time, keep.events),
        (tables.galleries.c.time, max(keep.events, keep.examples)),
        (tables.requests.c.time, REQUESTS_KEPT),
        (tables.predictions.c.time, wait),
        (tables.label_totals.c.time, wait),
        (tables.retirements.c.time, keep.segments),
        (tables.silences.c.until, timedelta(0)),
        (tables.quarantines.c.until, timedelta(0)),
        (tables.segment_quarantines.c.until, timedelta(0)),
    ):
        yield _Chore(time.table, (time.table.c.stream == stream) & (time < now - age))
    if settings is None:  # otherwise whichever job asked for a task removes it
        yield _Chore(tables.tasks, tables.tasks.c.stream == stream)

    own, time = tables.labels.c.stream == stream, tables.labels.c.time
    yield _Chore(tables.labels, own & ~OF_SAMPLE & (time < now - wait))
    yield _Chore(tables.labels, own & (time < now - max(keep.windows, wait)))
    kept = tables.galleries.c
    age = keep.examples if settings and settings.keep_examples else timedelta(0)
    expired = (kept.stream == stream) & kept.gallery.is_not(None) & (kept.time <= now - age)
    yield _Chore(tables.galleries, expired, galleries.blank)

    surplus = retention.beyond_newest(tx, tables.rejections, stream, keep.max_rejections)
    yield _Chore(tables.rejections, surplus)
    # The cooldown and the daily limit are worked out from the stored swaps.
    needed = max(timedelta(days=1), settings.swap.cooldown if settings else timedelta(0))
    yield _Chore(tables.swaps, retention.finished_swaps(stream, now - max(keep.events, needed)))


def _give_up(tx: Transaction, table: sa.Table, expired: Condition) -> int:
    gone = retention.remove(tx, table, expired, "destination")
    for destination, count in Counter(row.destination for row in gone).items():
        log.warning("undelivered messages dropped", to=destination, messages=count)
    return len(gone)
