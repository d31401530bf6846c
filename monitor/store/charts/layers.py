"""The drift of layers over time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from monitor.store.charts import cells
from monitor.store.charts.cells import Cells
from monitor.store.charts.resolution import Plan, Scope, plan_chart
from monitor.store.charts.rollups import steps_of
from monitor.store.charts.series import Series, Summary
from monitor.store.database import Transaction
from monitor.store.schema.rollup_tables import CELL, RAW, layer_rollups, series
from monitor.store.schema.tables import windows


@dataclass(frozen=True)
class HeatMap:
    """Undersized windows count only at the times that have no others."""

    plan: Plan
    layers: list[str]
    times: list[datetime]
    windows: list[int]
    undersized: list[bool]
    cells: Cells  # times × layers

    def values(self, statistic: str) -> NDArray[np.float64]:
        """The min, mean or max of each cell; NaN where that is unknown."""
        samples = np.where(self.cells["samples"] > 0, self.cells["samples"], np.nan)
        low, high = self.cells["low"].astype(np.float64), self.cells["high"].astype(np.float64)
        mean = np.minimum(np.maximum(self.cells["total"] / samples, low), high)
        return np.where(
            np.isnan(samples), np.nan, {"min": low, "mean": mean, "max": high}[statistic]
        )


class _Row(NamedTuple):
    column: int  # rows with the same one are merged
    time: datetime | None  # of a window that has a column to itself
    windows: int
    undersized: bool


_Block = tuple[Sequence[str], list[_Row], Cells]  # rows that have the same layers


def heat_map(tx: Transaction, scope: Scope, points: int, only: str | None = None) -> HeatMap:
    """All layers in the model's order, or `only` one."""
    plan = plan_chart(tx, scope, points, steps_of(whole=scope.segment is None, layers=True))
    read = _read_windows if plan.source == RAW else _read_rollups
    blocks = list(read(tx, scope, plan, only))
    every_row = [row for _, rows, _ in blocks for row in rows]
    full = {row.column for row in every_row if not row.undersized}
    times = {row.column: row.time for row in every_row}
    columns = {column: at for at, column in enumerate(sorted(times))}
    layers = list(dict.fromkeys(name for names, _, _ in blocks for name in names))
    place = {name: at for at, name in enumerate(layers)}

    grid, counts = cells.empty(len(columns), len(layers)), [0] * len(columns)
    for names, rows, found in blocks:
        kept = [at for at, row in enumerate(rows) if not (row.undersized and row.column in full)]
        into = [columns[rows[at].column] for at in kept]
        for at, column in zip(kept, into, strict=True):
            counts[column] += rows[at].windows
        mine = [place[name] for name in names]
        both = np.concatenate([grid[:, mine], found[kept]])
        grid[:, mine] = cells.merge(both, [*columns.values(), *into], len(columns))
    starts = [times[column] or plan.start_of(column) for column in columns]
    return HeatMap(plan, layers, starts, counts, [column not in full for column in columns], grid)


def over_time(tx: Transaction, scope: Scope, layer: str, points: int) -> Series:
    found = heat_map(tx, scope, points, only=layer)
    figures = [found.values(statistic).ravel().tolist() for statistic in ("min", "mean", "max")]
    samples = found.cells["samples"].ravel().tolist()
    rows = zip(found.times, *figures, found.windows, samples, found.undersized, strict=True)
    return Series(
        found.plan,
        [
            (time, Summary(low, mean, high, count, int(weight), undersized))
            for time, low, mean, high, count, weight, undersized in rows
            if weight
        ],
    )


def _read_windows(tx: Transaction, scope: Scope, plan: Plan, only: str | None) -> Iterator[_Block]:
    c = windows.c
    query = sa.select(c.time, c.samples, c.layers).where(*scope.of_windows()).order_by(c.time, c.id)
    alike = defaultdict(list)
    for index, (time, samples, scores) in enumerate(tx.execute(query)):
        if only is not None:
            scores = {only: scores[only]} if only in scores else {}
        if scores:
            column = plan.bucket(math.floor(time.timestamp())) if plan.step else index
            row = _Row(column, None if plan.step else time, 1, samples < scope.min_samples)
            alike[tuple(scores)].append((row, list(scores.values()), samples))
    for names, found in alike.items():
        rows, values, sizes = zip(*found, strict=True)
        yield names, list(rows), cells.of_windows(values, sizes)


def _read_rollups(tx: Transaction, scope: Scope, plan: Plan, only: str | None) -> Iterator[_Block]:
    c = layer_rollups.c
    of_layers = series.select().where(*scope.of_series(), series.c.layers.is_not(None))
    for each in tx.execute(of_layers.order_by(series.c.id)).all():
        if only is None:
            names, data = each.layers, sa.cast(c.cells, sa.LargeBinary)
        elif only in each.layers:
            offset = each.layers.index(only) * CELL.itemsize + 1
            names, data = (
                [only],
                sa.cast(sa.func.substr(c.cells, offset, CELL.itemsize), sa.LargeBinary),
            )
        else:
            continue
        query = sa.select(plan.bucket(c.start), c.windows, data).where(c.series == each.id)
        if found := tx.execute(query.where(*plan.of_buckets(layer_rollups))).all():
            rows = [_Row(column, None, count, each.undersized) for column, count, _ in found]
            yield names, rows, cells.unpack([packed for _, _, packed in found])
