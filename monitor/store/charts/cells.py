"""Arithmetic on the layers of buckets: arrays of `CELL`, with a row for each bucket."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.store.schema.rollup_tables import CELL

Cells = NDArray[Any]

_LARGEST = float(np.finfo(np.float32).max)
_MERGED_BY: dict[str, np.ufunc] = {
    "low": np.minimum,
    "high": np.maximum,
    "total": np.add,
    "samples": np.add,
}


def empty(*shape: int) -> Cells:
    return np.full(shape, np.array((np.inf, -np.inf, 0, 0), CELL))


def of_windows(scores: Sequence[Sequence[float | None]], samples: Sequence[int]) -> Cells:
    values = np.array(scores, dtype=np.float64).clip(-_LARGEST, _LARGEST)
    known = ~np.isnan(values)
    cells = np.empty(values.shape, CELL)
    cells["low"] = np.where(known, values, np.inf)
    cells["high"] = np.where(known, values, -np.inf)
    cells["samples"] = known * np.array(samples)[:, None]
    cells["total"] = np.where(known, values, 0) * cells["samples"]
    return cells


def unpack(rows: Sequence[bytes]) -> Cells:
    return np.frombuffer(b"".join(rows), CELL).reshape(len(rows), -1)


def merge(cells: Cells, into: ArrayLike, rows: int) -> Cells:
    """Add each row of `cells` to the row that `into` names, among `rows` empty ones."""
    order = np.argsort(into, kind="stable")
    targets, firsts = np.unique(np.asarray(into)[order], return_index=True)
    merged, cells = empty(rows, cells.shape[1]), cells[order]
    for name, how in _MERGED_BY.items():
        merged[name][targets] = how.reduceat(cells[name], firsts)
    return merged
