"""Adding windows to the roll-ups. The caller holds the stream's lock.

A series is one signal, or all the layers, of one model on one segment or on the whole stream.
Undersized windows have series of their own, because their noise would pass for spikes.
"""

import hashlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from monitor.domain.signals import Signal
from monitor.domain.windows import Window
from monitor.store.charts import cells
from monitor.store.database import Row, Transaction, insert, insert_many, upsert
from monitor.store.schema.columns import escaped
from monitor.store.schema.rollup_tables import (
    DAY,
    HOUR,
    MINUTE,
    layer_rollups,
    series,
    signal_rollups,
)

STEPS = (MINUTE, 10 * MINUTE, HOUR, DAY)
LARGEST = 1e100
"""Larger values count as this, since PostgreSQL fails a sum that overflows."""


class Key(NamedTuple):
    stream: str
    whole: bool
    segment: str
    name: str
    model: str
    undersized: bool


Bucket = tuple[Key, int, int]  # with its step and start

_ID_AND_KEY = [series.c[name] for name in ("id", *Key._fields)]


def steps_of(*, whole: bool, layers: bool) -> tuple[int, ...]:
    """A segment has few windows a minute, so its finest roll-ups would only repeat them."""
    return STEPS if whole else STEPS[2:] if layers else STEPS[1:]


def add(tx: Transaction, windows: Sequence[Window], min_samples: int) -> None:
    """Count each window. Call it once for each, in the transaction that marks it evaluated."""
    values = [(w, {Signal.DRIFT.value: w.scores.drift, **w.scores.signals}) for w in windows]
    _add_signals(tx, values, min_samples)
    by_names = defaultdict(list)
    for window in windows:
        if window.scores.layers:
            by_names[tuple(window.scores.layers)].append(window)
    for names, alike in by_names.items():
        _add_layers(tx, names, alike, min_samples)


def amend(tx: Transaction, window: Window, late: Mapping[str, float], min_samples: int) -> None:
    """Count the signals that an evaluated window has gained. `window` is as it was before."""
    known = window.scores.signals
    gained = {name: value for name, value in late.items() if known.get(name) is None}
    _add_signals(tx, [(window, gained)], min_samples)


def _buckets(window: Window, name: str, min_samples: int, *, layers: bool) -> Iterator[Bucket]:
    """Keys hold names as the database returns them."""
    second, undersized = math.floor(window.time.timestamp()), window.samples < min_samples
    stream, model = escaped(window.stream), escaped(window.origin.model)
    for whole, segment in ((True, ""), (False, escaped(window.segment))):
        key = Key(stream, whole, segment, escaped(name), model, undersized)
        for step in steps_of(whole=whole, layers=layers):
            yield key, step, second - second % step


def _add_signals(
    tx: Transaction, values: Sequence[tuple[Window, Mapping[str, float | None]]], min_samples: int
) -> None:
    buckets: dict[Bucket, list[tuple[float, int]]] = defaultdict(list)
    for window, signals in values:
        for name, value in signals.items():
            if value is not None and math.isfinite(value):
                weighted = (min(max(value, -LARGEST), LARGEST), window.samples)
                for bucket in _buckets(window, str(name), min_samples, layers=False):
                    buckets[bucket].append(weighted)
    if not buckets:
        return
    places = _places(tx, list(buckets), layers=None)
    rows = [
        {
            **place,
            "windows": len(found),
            "samples": sum(samples for _, samples in found),
            "total": sum(value * samples for value, samples in found),
            "low": min(found)[0],
            "high": max(found)[0],
        }
        for place, found in zip(places, buckets.values(), strict=True)
    ]
    statement = insert(tx, signal_rollups)
    old, new = signal_rollups.c, statement.excluded
    merged = {name: old[name] + new[name] for name in ("windows", "samples", "total")} | {
        "low": sa.case((new.low < old.low, new.low), else_=old.low),
        "high": sa.case((new.high > old.high, new.high), else_=old.high),
        "stored": new.stored,
    }
    keys = list(signal_rollups.primary_key)
    insert_many(tx, statement.on_conflict_do_update(index_elements=keys, set_=merged), rows)


def _add_layers(
    tx: Transaction, names: tuple[str, ...], windows: Sequence[Window], min_samples: int
) -> None:
    buckets: dict[Bucket, int] = {}
    sources, targets = [], []
    for index, window in enumerate(windows):
        for bucket in _buckets(window, _name_of(names), min_samples, layers=True):
            sources.append(index)
            targets.append(buckets.setdefault(bucket, len(buckets)))
    scores = [list(window.scores.layers.values()) for window in windows]
    parts = [cells.of_windows(scores, [window.samples for window in windows])[sources]]
    counts = np.bincount(targets).tolist()

    places = _places(tx, list(buckets), layers=names)
    for index, row in _stored_layers(tx, places):
        parts.append(cells.unpack([row.cells]))
        targets.append(index)
        counts[index] += row.windows
    merged = cells.merge(np.concatenate(parts), targets, len(places))
    rows = zip(places, counts, merged, strict=True)
    upsert(tx, layer_rollups, *({**p, "windows": n, "cells": c.tobytes()} for p, n, c in rows))


def _stored_layers(tx: Transaction, places: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Any]]:
    """The rows that these places already have, each with its index among them."""
    index = {(p["series"], p["step"], p["start"]): at for at, p in enumerate(places)}
    c = layer_rollups.c
    for step in {step for _, step, _ in index}:
        ids, _, starts = map(set, zip(*(key for key in index if key[1] == step), strict=True))
        near = layer_rollups.select().where(c.step == step, c.series.in_(ids), c.start.in_(starts))
        for row in tx.execute(near):
            if (key := (row.series, step, row.start)) in index:
                yield index[key], row


def _places(
    tx: Transaction, buckets: Sequence[Bucket], layers: Sequence[str] | None
) -> list[dict[str, Any]]:
    """The columns that place each bucket, after creating the series that are new."""
    keys = {key for key, _, _ in buckets}
    ids = _series_ids(tx, keys)
    if new := sorted(keys - ids.keys()):
        rows = [{**key._asdict(), "layers": layers} for key in new]
        statement = insert(tx, series).on_conflict_do_update(
            index_elements=Key._fields, set_={"whole": series.c.whole}
        )
        ids |= _by_key(insert_many(tx, statement.returning(*_ID_AND_KEY), rows))
    now = int(time.time())
    return [
        {"series": ids[key], "step": step, "start": start, "stored": now - now % step + step}
        for key, step, start in buckets
    ]


def _series_ids(tx: Transaction, keys: set[Key]) -> dict[Key, int]:
    among = (c.in_({getattr(key, c.name) for key in keys}) for c in _ID_AND_KEY[1:-1])
    return _by_key(tx.execute(sa.select(*_ID_AND_KEY).where(*among)).all())


def _by_key(rows: Sequence[Row]) -> dict[Key, int]:
    return {Key(*key): series_id for series_id, *key in rows}


@lru_cache(64)
def _name_of(layers: tuple[str, ...]) -> str:
    return f"layers:{hashlib.sha256(json.dumps(layers).encode()).hexdigest()[:16]}"
