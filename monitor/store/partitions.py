"""A worker's progress through a partition, fenced by the partition's revision."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from monitor.domain.errors import Fenced
from monitor.domain.progress import Progress
from monitor.domain.records import Cursor, FileKey
from monitor.domain.windows import OpenWindow
from monitor.store import segments, sources, windows
from monitor.store.database import Transaction, insert
from monitor.store.schema import tables
from monitor.store.schema.tables import files, partitions, requests, traffic


@dataclass(frozen=True)
class Claim:
    revision: int
    cursor: Cursor
    windows: list[OpenWindow]


def claim(tx: Transaction, stream: str, partition: int) -> Claim:
    """Take a partition over. From this commit on, its former owner's writes are refused."""
    row = tx.execute(
        sources.new_partition(tx, stream, partition)
        .on_conflict_do_update(
            index_elements=list(partitions.primary_key),
            set_={"revision": partitions.c.revision + 1},
        )
        .returning(partitions.c.revision, partitions.c.next_offset)
    ).one()
    ledger = tx.execute(files.select().filter_by(stream=stream))
    cursor = Cursor(row.next_offset, frozenset(FileKey(f.path, f.size, f.mtime_ns) for f in ledger))
    return Claim(row.revision, cursor, windows.load_open(tx, stream, partition))


def save(
    tx: Transaction,
    stream: str,
    partition: int,
    revision: int,
    progress: Progress,
    still_open: Mapping[str, OpenWindow],
    now: datetime,
) -> int:
    """Store `progress` if the revision is unchanged, and return the new one."""
    _advance(tx, stream, partition, revision, progress, now)
    windows.add(tx, progress.windows)
    windows.save_open(tx, stream, partition, progress.touched, still_open)
    _log_events(tx, stream, progress, now)
    _update_ledger(tx, stream, progress)
    if progress.source:
        sources.update(tx, stream, progress.source)
    segments.note_arrivals(tx, stream, progress.arrived, now)
    if progress.records:
        _count_traffic(tx, stream, partition, progress, now)
    return revision + 1


def seen_requests(tx: Transaction, stream: str, digests: Collection[str]) -> set[str]:
    query = sa.select(requests.c.digest).filter_by(stream=stream)
    return set(tx.scalars(query.where(requests.c.digest.in_(digests))))


def _advance(
    tx: Transaction, stream: str, partition: int, revision: int, progress: Progress, now: datetime
) -> None:
    c = partitions.c
    update = partitions.update().values(
        revision=revision + 1,
        records=c.records + progress.records,
        samples=c.samples + progress.samples,
        rejected=c.rejected + progress.rejected_records,
        rejected_rows=c.rejected_rows + progress.rejected_rows,
        sampled_out=c.sampled_out + sum(gap.sampled_out for gap in progress.gaps),
    )
    if progress.offset is not None:
        update = update.values(next_offset=progress.offset)
    if progress.records:
        update = update.values(last_read_at=now, **_run_of_unscored(progress, now))
    if progress.lag is not None:
        update = update.values(lag=progress.lag, lag_at=now)
    update = update.filter_by(stream=stream, partition=partition, revision=revision)
    if tx.execute(update).rowcount != 1:
        raise Fenced(f"another replica has claimed partition {partition} of {stream}")


def _run_of_unscored(progress: Progress, now: datetime) -> dict[str, object]:
    """Records that sampling passed over were not tried, so they neither end nor extend the run."""
    c = partitions.c
    if progress.samples:
        return {
            "last_scored_at": now,
            "unscored": 0,
            "unscored_since": None,
            "unscored_cause": None,
        }
    if not (tried := progress.records - sum(gap.sampled_out for gap in progress.gaps)):
        return {}
    return {
        "unscored": c.unscored + tried,
        "unscored_since": sa.func.coalesce(
            c.unscored_since, sa.literal(now, c.unscored_since.type)
        ),
        "unscored_cause": progress.rejections[-1].cause
        if progress.rejections
        else c.unscored_cause,
    }


def _log_events(tx: Transaction, stream: str, progress: Progress, now: datetime) -> None:
    rejections = [
        {
            "time": rejection.time,
            "partition": rejection.position.partition,
            "offset": rejection.position.offset,
            "file": rejection.position.file and rejection.position.file.path,
            "cause": rejection.cause,
            "detail": rejection.detail,
        }
        for rejection in progress.rejections
    ]
    for table, rows in (
        (tables.rejections, rejections),
        (tables.gaps, [vars(gap) for gap in progress.gaps]),
        (tables.predictions, [vars(prediction) for prediction in progress.predictions]),
        # If two partitions race to count one request, the key fails the later transaction.
        (requests, [{"digest": digest} for digest in sorted(progress.requests)]),
    ):
        if rows:
            tx.execute(table.insert(), [{"stream": stream, "time": now, **row} for row in rows])


def _update_ledger(tx: Transaction, stream: str, progress: Progress) -> None:
    if progress.forgotten:
        same_file: dict[str, object] = {name: sa.bindparam(name) for name in FileKey._fields}
        delete = files.delete().filter_by(stream=stream, **same_file)
        tx.execute(delete, [file._asdict() for file in progress.forgotten])
    if progress.files:
        rows = [{"stream": stream, **file._asdict()} for file in progress.files]
        tx.execute(insert(tx, files).on_conflict_do_nothing(), rows)


def _count_traffic(
    tx: Transaction, stream: str, partition: int, progress: Progress, now: datetime
) -> None:
    counts = {
        "records": progress.records,
        "samples": progress.samples,
        "rejected": progress.rejected_records,
        "rejected_rows": progress.rejected_rows,
    }
    minute = now.replace(second=0, microsecond=0)
    tx.execute(
        insert(tx, traffic)
        .values(stream=stream, minute=minute, partition=partition, **counts)
        .on_conflict_do_update(
            index_elements=list(traffic.primary_key),
            set_={name: traffic.c[name] + count for name, count in counts.items()},
        )
    )
