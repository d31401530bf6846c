"""From a table's columns to a tabular model's inputs."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from monitor.config.stream.records import Feature
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.domain.signals import Signal
from monitor.records.formats.content import Array, brief
from monitor.records.keys import folded
from monitor.records.tables.delimited import NOT_UTF8, is_undecoded
from monitor.records.tables.numbers import is_missing, number, why_no_number
from monitor.records.tables.rows import Faults

_UNSEEN = -1.0  # among a column's category indexes

Place = Callable[[int], str]
"""Names a row by its index."""


def read_feature(
    cells: Sequence[Any], feature: Feature, decimal: str, place: Place, faults: Faults
) -> Array:
    """A column as numbers or category indexes, with NaN for a missing value."""
    if not feature.categories and isinstance(cells, np.ndarray):
        return cells.astype(np.float64)
    if not feature.categories and decimal == ".":
        with suppress(TypeError, ValueError, OverflowError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    indexes, values = _indexes(feature.categories), np.full(len(cells), math.nan)
    for row, cell in enumerate(cells):
        try:
            values[row] = _category(cell, indexes) if indexes else number(cell, decimal)
        except (TypeError, ValueError, OverflowError):
            is_garbled = isinstance(cell, str) and is_undecoded(cell)
            why = NOT_UTF8 if is_garbled else why_no_number(cell, decimal)
            problem = f"{place(row)}, {feature.name}: {brief(cell)} {why}"
            faults.setdefault(row, BadRecord(Cause.WRONG_TYPE, problem))
    return values


def encoded(values: Array, features: Sequence[Feature], place: Place, faults: Faults) -> Batch:
    """Fill, encode and standardise `(rows, features)` values."""
    columns = []
    for feature, given in zip(features, values.T, strict=True):
        with np.errstate(over="ignore"):
            inputs = ((_filled(given, feature) - feature.mean) / feature.std).astype(np.float32)
        for row in np.flatnonzero(~np.isfinite(inputs).all(axis=1)).tolist():
            missing = "has no value; send one, or give the feature a fill"
            problem = f"{feature.name} {missing if np.isnan(given[row]) else 'is infinite'}"
            faults.setdefault(row, BadRecord(Cause.NON_FINITE, f"{place(row)}: {problem}"))
        columns.append(inputs)
    shares: dict[str, Array] = {}
    if any(feature.fill is not None for feature in features):
        shares[Signal.MISSING_VALUES] = np.isnan(values).mean(axis=1)
    if categorical := [index for index, feature in enumerate(features) if feature.categories]:
        shares[Signal.UNSEEN_CATEGORIES] = (values[:, categorical] == _UNSEEN).mean(axis=1)
    return Batch(np.concatenate(columns, axis=1), shares=shares)


def _filled(given: Array, feature: Feature) -> Array:
    """The feature's columns before scaling: one, or one for each category."""
    count, fill, values = len(feature.categories), feature.fill_value, given
    if count:
        values = np.where(
            given == _UNSEEN, count if feature.unseen is None else feature.unseen, given
        )
    column: Array = np.where(np.isnan(values), math.nan if fill is None else fill, values)[:, None]
    if not feature.one_hot:
        return column
    return np.where(np.isnan(column), math.nan, column == np.arange(count))


@lru_cache(maxsize=4096)
def _indexes(categories: tuple[str, ...]) -> dict[str | float, int]:
    """Each category as it is spelled, and as a spreadsheet or a data frame may respell it."""
    loose = {_loosely(name): index for index, name in reversed(list(enumerate(categories)))}
    return loose | {name: index for index, name in enumerate(categories)}


def _category(cell: Any, indexes: dict[str | float, int]) -> float:
    if cell is None:
        return math.nan
    text = cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)
    if (index := indexes.get(text)) is not None or (
        index := indexes.get(_loosely(text))
    ) is not None:
        return index
    if is_undecoded(text):
        raise ValueError(text)
    return math.nan if is_missing(text) else _UNSEEN


def _loosely(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return folded(text)
