"""Predictions and labels that wait for each other, and their totals for each window."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from monitor.domain.moments import Integers, Total
from monitor.domain.windows import FAIR, PICKED, Prediction, SampleAddress, SampleLabel
from monitor.store.database import Transaction, upsert
from monitor.store.schema.tables import label_totals, labels, predictions, windows

Totals = Mapping[str, Total]
Joined = Mapping[tuple[str, int], int]
"""A window's delayed labels, by their record's id and their place among its labels."""

MAX_SAMPLE_LABELS = 20_000
_MOST_JOINED = 1024  # of one window
OF_SAMPLE = sa.or_(*(labels.c.record_id.like(f"{kind}:%:%:%") for kind in (FAIR, PICKED)))
"""Holds for the label of a single sample, which no prediction waits for."""


def add(tx: Transaction, stream: str, given: Mapping[str, Sequence[int]], now: datetime) -> None:
    rows = [
        {"stream": stream, "record_id": name, "time": now, "labels": np.array(values, np.int64)}
        for name, values in sorted(given.items())
    ]
    upsert(tx, labels, *rows)


def of_samples(tx: Transaction, stream: str) -> dict[SampleAddress, SampleLabel]:
    """The newest labels of single samples, oldest first."""
    query = labels.select().filter_by(stream=stream).where(OF_SAMPLE)
    query = query.order_by(labels.c.time.desc(), labels.c.record_id).limit(MAX_SAMPLE_LABELS)
    return {
        address: SampleLabel(int(row.labels[0]), row.record_id.startswith(FAIR))
        for row in reversed(tx.execute(query).all())
        if (address := SampleAddress.of(row.record_id))
    }


def matched_ids(tx: Transaction, stream: str, limit: int) -> Sequence[str]:
    """The records that have both predictions and labels."""
    same = (predictions.c.stream == stream) & (predictions.c.record_id == labels.c.record_id)
    query = sa.select(labels.c.record_id).filter_by(stream=stream).where(sa.exists().where(same))
    return tx.scalars(query.limit(limit)).all()


def take(
    tx: Transaction, stream: str, ids: Collection[str]
) -> list[tuple[list[Prediction], Integers]]:
    """Remove and return the predictions and the labels of each record."""
    found: dict[str, list[Prediction]] = {}
    for row in tx.execute(_removal(predictions, stream, ids)):
        prediction = Prediction(row.record_id, row.start, row.window_key, row.log_probs)
        found.setdefault(row.record_id, []).append(prediction)
    rows = tx.execute(_removal(labels, stream, found.keys()))
    return [(found[row.record_id], row.labels) for row in rows]


def load_totals(tx: Transaction, stream: str, keys: Collection[str]) -> dict[str, Totals]:
    query = sa.select(label_totals.c.window_key, label_totals.c.totals).filter_by(stream=stream)
    return {
        row.window_key: {name: Total(n, np.array(total)) for name, (n, total) in row.totals.items()}
        for row in tx.execute(query.where(label_totals.c.window_key.in_(keys)))
    }


def load_joined(tx: Transaction, stream: str, keys: Collection[str]) -> dict[str, Joined]:
    query = sa.select(label_totals.c.window_key, label_totals.c.joined).filter_by(stream=stream)
    return {
        row.window_key: {(id, place): label for id, place, label in row.joined or ()}
        for row in tx.execute(query.where(label_totals.c.window_key.in_(keys)))
    }


def keys_joined(tx: Transaction, stream: str, keys: Collection[str]) -> set[str]:
    """Those of the windows that have any delayed label."""
    query = sa.select(label_totals.c.window_key).filter_by(stream=stream)
    return set(tx.scalars(query.where(label_totals.c.window_key.in_(keys))))


def any_joined(tx: Transaction, stream: str) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(label_totals.c.stream == stream))))


def save_totals(
    tx: Transaction,
    stream: str,
    totals: Mapping[str, Totals],
    joined: Mapping[str, Joined],
    now: datetime,
) -> None:
    rows = [
        {
            "stream": stream,
            "window_key": key,
            "time": now,
            "totals": {name: (total.count, total.sum.tolist()) for name, total in each.items()},
            "joined": [(*place, label) for place, label in joined[key].items()][-_MOST_JOINED:],
            "amended": False,
        }
        for key, each in totals.items()
    ]
    upsert(tx, label_totals, *rows)


def unamended(tx: Transaction, stream: str, limit: int) -> Sequence[str]:
    """The keys of evaluated windows that do not yet show all their labels."""
    same = (windows.c.stream == stream) & (windows.c.key == label_totals.c.window_key)
    query = sa.select(label_totals.c.window_key).filter_by(stream=stream, amended=False)
    query = query.where(sa.exists().where(same, windows.c.evaluated))
    return tx.scalars(query.order_by(label_totals.c.time).limit(limit)).all()


def mark_amended(tx: Transaction, stream: str, keys: Collection[str]) -> None:
    update = label_totals.update().filter_by(stream=stream).values(amended=True)
    tx.execute(update.where(label_totals.c.window_key.in_(keys)))


def _removal(table: sa.Table, stream: str, ids: Collection[str]) -> sa.Executable:
    delete = table.delete().filter_by(stream=stream).where(table.c.record_id.in_(list(ids)))
    return delete.returning(table)
