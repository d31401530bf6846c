"""The sources that a stream has read, since a position means nothing in any other.

They are numbered from 0, and windows name them by number. The positions of the one in use are in
the tables `partitions` and `files`. Those of the others are parked, in case the stream returns.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from monitor.domain.records import FileKey, SourceId
from monitor.domain.windows import OpenWindow
from monitor.store import windows
from monitor.store.database import Transaction, insert, upsert
from monitor.store.schema.tables import files, open_windows, partitions, sources

NO_COUNTS = dict.fromkeys(("records", "samples", "rejected", "sampled_out"), 0)


def known(tx: Transaction, stream: str) -> dict[int, SourceId]:
    """By number: the one in use first, then the newest."""
    c = sources.c
    query = sa.select(c.number, c.identity).filter_by(stream=stream)
    rows = tx.execute(query.order_by(c.parked.is_not(None), c.number.desc()))
    return {row.number: row.identity for row in rows}


def enter(tx: Transaction, stream: str, source: SourceId, number: int | None) -> int:
    """Make `source` the one in use, and return its number, which is given if it has one.

    A stream's first source takes over the positions of a database that did not name sources yet.
    """
    _lock(tx, stream)
    earlier = known(tx, stream)
    if number is None:  # another replica may have entered it meanwhile
        equal = (n for n, each in earlier.items() if each == source)
        number = next(equal, len(earlier))
    in_use = next(iter(earlier), None)
    if number != in_use:
        if in_use is not None:
            _park(tx, stream, in_use)
        _drop_partitions(tx, stream, source.partitions)
        _unpark(tx, stream, number)
    if not source.mark and number in earlier:
        source = replace(source, mark=earlier[number].mark)
    upsert(tx, sources, {"stream": stream, "number": number, "identity": source, "parked": None})
    return number


def update(tx: Transaction, stream: str, source: SourceId) -> None:
    """Store a new mark of the source in use."""
    in_use = sources.update().filter_by(stream=stream).where(sources.c.parked.is_(None))
    tx.execute(in_use.values(identity=source))


def _lock(tx: Transaction, stream: str) -> None:
    """Replicas that claim different partitions take turns at the row of the first."""
    tx.execute(
        insert(tx, partitions)
        .values(stream=stream, partition=0, revision=0, **NO_COUNTS)
        .on_conflict_do_update(index_elements=list(partitions.primary_key), set_={"partition": 0})
    )


def _park(tx: Transaction, stream: str, number: int) -> None:
    """New revisions refuse the writes of whoever still reads this source."""
    c, of_stream = partitions.c, partitions.update().filter_by(stream=stream)
    fenced = of_stream.values(revision=c.revision + 1).returning(c.partition, c.next_offset)
    offsets = [list(row) for row in tx.execute(fenced)]
    tx.execute(of_stream.values(next_offset=None, lag=None, lag_at=None))
    key = (files.c[name] for name in FileKey._fields)
    ledger = [
        list(row) for row in tx.execute(files.delete().filter_by(stream=stream).returning(*key))
    ]
    row = sources.update().filter_by(stream=stream, number=number)
    tx.execute(row.values(parked={"offsets": offsets, "files": ledger}))


def _unpark(tx: Transaction, stream: str, number: int) -> None:
    parked: Mapping[str, Any] | None = tx.scalar(
        sa.select(sources.c.parked).filter_by(stream=stream, number=number)
    )
    if parked is None:
        return
    for partition, offset in parked["offsets"]:
        tx.execute(
            new_partition(tx, stream, partition)
            .values(next_offset=offset)
            .on_conflict_do_update(
                index_elements=list(partitions.primary_key), set_={"next_offset": offset}
            )
        )
    if ledger := [{"stream": stream, **FileKey(*file)._asdict()} for file in parked["files"]]:
        tx.execute(files.insert(), ledger)


def new_partition(tx: Transaction, stream: str, partition: int) -> Any:
    """An INSERT whose revision is past any that a dropped partition of this number had."""
    first = sa.select(partitions.c.revision).filter_by(stream=stream, partition=0)
    revision = sa.func.coalesce(first.correlate(None).scalar_subquery(), 0) + 1
    return insert(tx, partitions).values(
        stream=stream, partition=partition, revision=revision, **NO_COUNTS
    )


def _drop_partitions(tx: Transaction, stream: str, count: int) -> None:
    """Partition 0 takes over the counts and the open windows of those from `count` on."""
    c = partitions.c
    beyond = partitions.delete().filter_by(stream=stream).where(c.partition >= count)
    if not (dropped := tx.execute(beyond.returning(partitions)).all()):
        return
    sums = {
        name: c[name] + sum(row._mapping[name] for row in dropped)
        for name in (*NO_COUNTS, "revision")
    }
    tx.execute(partitions.update().filter_by(stream=stream, partition=0).values(sums))
    kept = {window.segment: window for window in windows.load_open(tx, stream, 0)}
    for row in dropped:
        for window in windows.load_open(tx, stream, row.partition):
            kept[window.segment] = _joined(kept.get(window.segment), window)
        tx.execute(open_windows.delete().filter_by(stream=stream, partition=row.partition))
    windows.save_open(tx, stream, 0, kept.keys(), kept)


def _joined(one: OpenWindow | None, other: OpenWindow) -> OpenWindow:
    """Samples of different origins never share a window, so of two such the later stays."""
    if one is None:
        return other
    early, late = sorted((one, other), key=lambda window: window.began)
    if early.origin != late.origin:
        return late
    time, spans = max(early.time, late.time), early.spans + late.spans
    return replace(early, time=time, tally=early.tally + late.tally, spans=spans)
