"""Stored windows, open and closed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.domain.records import Span
from monitor.domain.signals import Metric, Scores, Signal
from monitor.domain.windows import Arrival, OpenWindow, Origin, Window
from monitor.store.database import Database, Query, Row, Transaction, insert_many, upsert
from monitor.store.paging import between, in_time_order
from monitor.store.schema.tables import open_windows, windows
from monitor.store.zoo.assignments import generation_of


def add(tx: Transaction, closed: Sequence[Window]) -> None:
    insert_many(tx, windows.insert(), [_to_row(window) for window in closed])


def load_open(tx: Transaction, stream: str, partition: int) -> list[OpenWindow]:
    query = open_windows.select().filter_by(stream=stream, partition=partition)
    return [
        OpenWindow(r.segment, _origin(r), r.spans[0], r.began, r.time, r.tally, r.spans[1:])
        for r in tx.execute(query)
    ]


def save_open(
    tx: Transaction,
    stream: str,
    partition: int,
    touched: Collection[str],
    still_open: Mapping[str, OpenWindow],
) -> None:
    """Bring the rows of the `touched` segments in line with `still_open`."""
    place = {"stream": stream, "partition": partition}
    if closed := [segment for segment in touched if segment not in still_open]:
        rows_of_closed = open_windows.c.segment.in_(closed)
        tx.execute(open_windows.delete().filter_by(**place).where(rows_of_closed))
    changed = (still_open[segment] for segment in touched if segment in still_open)
    tallies = ((w, {"tally": w.tally, "samples": w.tally.samples}) for w in changed)
    upsert(tx, open_windows, *(place | _shared(w, w.first) | tally for w, tally in tallies))


def unevaluated(tx: Transaction, stream: str, limit: int) -> list[Window]:
    waiting = _of(stream).where(~windows.c.evaluated)
    return _fetch(tx, waiting.order_by(windows.c.time, windows.c.id).limit(limit))


def mark_evaluated(tx: Transaction, ids: Collection[int]) -> None:
    tx.execute(windows.update().where(windows.c.id.in_(ids)).values(evaluated=True, tally=None))


def estimates_due(tx: Transaction, stream: str, limit: int, *, oldest: bool) -> list[Window]:
    """The oldest or else the newest evaluated windows that await an estimate, oldest first."""
    c = windows.c
    query = sa.select(c.id).where(c.stream == stream, c.estimate_due, c.evaluated)
    order = (c.time, c.id) if oldest else (c.time.desc(), c.id.desc())
    return by_id(tx, tx.scalars(query.order_by(*order).limit(limit)).all())


def close_estimates(tx: Transaction, last: Window) -> None:
    """This window, and the evaluated ones before it, await no estimate any more."""
    c = windows.c
    due = windows.update().where(c.stream == last.stream, c.estimate_due, c.evaluated)
    tx.execute(
        due.where(sa.tuple_(c.time, c.id) <= (last.time, last.id)).values(estimate_due=False)
    )


def set_signals(tx: Transaction, window_id: int, signals: Mapping[str, float | None]) -> None:
    tx.execute(windows.update().where(windows.c.id == window_id).values(signals=dict(signals)))


def by_id(tx: Transaction, ids: Collection[int]) -> list[Window]:
    """Oldest first, without those that retention has removed."""
    query = windows.select().where(windows.c.id.in_(ids))
    return _fetch(tx, query.order_by(windows.c.time, windows.c.id))


def by_key(tx: Transaction, stream: str, keys: Collection[str]) -> list[Window]:
    query = _of(stream).where(windows.c.key.in_(keys))
    return _fetch(tx, query.order_by(windows.c.time, windows.c.id))


def newest(tx: Transaction, stream: str, limit: int) -> list[Window]:
    """The latest windows that rules have seen, newest first."""
    query = _of(stream).where(windows.c.evaluated)
    return _fetch(tx, query.order_by(windows.c.time.desc(), windows.c.id.desc()).limit(limit))


def leading_up_to(tx: Transaction, last: Window, limit: int) -> list[Window]:
    """This window and the earlier ones of its segment, newest first."""
    c = windows.c
    query = _of(last.stream).filter_by(segment=last.segment)
    query = query.where(sa.tuple_(c.time, c.id) <= (last.time, last.id))
    return _fetch(tx, query.order_by(c.time.desc(), c.id.desc()).limit(limit))


def following(
    tx: Transaction, stream: str, segments: Collection[str] | None, after_id: int, limit: int
) -> list[Arrival]:
    """The segments' first evaluated windows after the given one, of the models that serve now."""
    c = windows.c
    query = _arrivals(stream).where(c.evaluated, c.id > after_id)
    query = query.where(c.generation == generation_of(stream, c.segment))
    if segments is not None:
        query = query.where(c.segment.in_(segments))
    return [Arrival(*row) for row in tx.execute(query.order_by(c.id).limit(limit))]


def recent_sizes(tx: Transaction, stream: str, limit: int) -> list[tuple[datetime, str, int]]:
    """Time, segment and samples of what `newest` returns, at a fraction of the cost."""
    c = windows.c
    query = sa.select(c.time, c.segment, c.samples).where(c.stream == stream, c.evaluated)
    query = query.order_by(c.time.desc(), c.id.desc()).limit(limit)
    return [(row.time, row.segment, row.samples) for row in tx.execute(query)]


def arrivals(tx: Transaction, stream: str, limit: int, **equal: str) -> list[Arrival]:
    """The windows that were stored last, in that order. `equal` filters by column."""
    query = _arrivals(stream).filter_by(**equal)
    rows = tx.execute(query.order_by(windows.c.id.desc()).limit(limit))
    return [Arrival(*row) for row in rows][::-1]


def history(
    database: Database,
    streams: Iterable[str],
    since: datetime | None = None,
    until: datetime | None = None,
    **equal: Any,
) -> Iterator[Window]:
    """Oldest first, ties in stored order. `equal` filters by column."""
    query = between(windows, since, until).filter_by(**equal)
    return map(from_row, in_time_order(database, windows, query, streams))


def from_row(row: Row) -> Window:
    scores = Scores(row.drift, row.layers, row.signals, row.moved["layers"], row.moved["features"])
    return Window(
        stream=row.stream,
        segment=row.segment,
        origin=_origin(row),
        key=row.key,
        began=row.began,
        time=row.time,
        samples=row.samples,
        scores=scores,
        first=row.spans[0].position,
        spans=row.spans[1:],
        tally=row.tally,
        signature=row.signature,
        id=row.id,
    )


def _of(stream: str) -> Query:
    return windows.select().where(windows.c.stream == stream)


def _arrivals(stream: str) -> Query:
    return sa.select(*(windows.c[name] for name in Arrival._fields)).filter_by(stream=stream)


def _fetch(tx: Transaction, query: Query) -> list[Window]:
    return [from_row(row) for row in tx.execute(query)]


def _origin(row: Row) -> Origin:
    return Origin(row.model, row.model_version, row.generation, Metric(row.metric), row.fingerprint)


def _shared(window: Window | OpenWindow, first: Span) -> dict[str, Any]:
    return {
        "segment": window.segment,
        "model": window.origin.model,
        "model_version": window.origin.version,
        "generation": window.origin.generation,
        "metric": window.origin.metric,
        "fingerprint": window.origin.fingerprint,
        "began": window.began,
        "time": window.time,
        "spans": (first, *window.spans),
    }


def _to_row(window: Window) -> dict[str, Any]:
    scores = window.scores
    return {
        **_shared(window, Span(window.first, 0, 0)),
        "stream": window.stream,
        "partition": window.first.partition,
        "key": window.key,
        "samples": window.samples,
        "drift": scores.drift,
        "evaluated": False,
        "estimate_due": scores.signals.get(Signal.ESTIMATED_ACCURACY, 0) is None,
        "signals": dict(scores.signals),
        "layers": dict(scores.layers),
        "moved": {"layers": dict(scores.moved_layers), "features": dict(scores.moved_features)},
        "tally": window.tally,
        "signature": window.signature,
    }
