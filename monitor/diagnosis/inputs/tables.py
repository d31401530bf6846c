"""The properties of a table's rows: each feature's value, its categories and its gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.diagnosis.changes import Change, Property, Trend, figure
from monitor.diagnosis.norms import Gaps
from monitor.domain.moments import Floats

MISSING = "missing"
_MOST_CATEGORIES = 64  # of a feature, whose shares are followed
_MOST_NAMED = 5


@dataclass(frozen=True)
class TableColumn:
    """How one feature was encoded. The model sees `(value − mean) / std`."""

    name: str
    mean: float = 0.0
    std: float = 1.0
    categories: tuple[str, ...] = ()
    one_hot: bool = False
    fill: float | None = None

    @property
    def width(self) -> int:
        return len(self.categories) if self.one_hot else 1


def columns_for(width: int, known: Sequence[TableColumn]) -> Sequence[TableColumn]:
    if sum(column.width for column in known) == width:
        return known
    return [TableColumn(f"feature {index}") for index in range(width)]


def row_properties(
    rows: Floats, columns: Sequence[TableColumn], missing: Floats
) -> dict[str, NDArray[Any]]:
    """`missing` is the share of each row's values that was filled in."""
    found: dict[str, NDArray[Any]] = {MISSING: missing}
    parts = np.split(rows, np.cumsum([column.width for column in columns])[:-1], axis=1)
    for column, part in zip(columns, parts, strict=True):
        name, decoded = column.name, part * column.std + column.mean
        values = decoded[:, 0]
        if column.one_hot:
            values = np.where(decoded.max(axis=1) > 0.5, decoded.argmax(axis=1), -1)
        if column.fill is not None:
            near = 1e-5 * (abs(column.fill) + abs(column.mean) + column.std)
            found[f"filled:{name}"] = (np.abs(values - column.fill) < near) & (missing > 0)
        if not column.categories:
            found[f"value:{name}"] = values
            continue
        indexes = values.round()
        is_unseen = (indexes < 0) | (indexes >= len(column.categories))
        found[f"unseen:{name}"] = is_unseen & ~np.asarray(found.get(f"filled:{name}", False))
        for index in range(min(len(column.categories), _MOST_CATEGORIES)):
            found[f"category {index}:{name}"] = indexes == index
    return found


def row_changes(gaps: Gaps, columns: Sequence[TableColumn]) -> list[Change]:
    """One change a feature at most, since a gap or a new category moves all else about it."""
    sized = (next(_of_column(gaps, column), None) for column in columns)
    ranked = sorted(filter(None, sized), key=lambda each: -each[0])
    return [change for _, change in ranked[:_MOST_NAMED]]


def _of_column(gaps: Gaps, column: TableColumn) -> Iterator[tuple[float, Change]]:
    name = column.name
    if column.fill is not None and gaps.beyond(key := f"filled:{name}") > 0.02:
        yield _share(gaps, key, Property.MISSING_VALUES, name, "is missing")
    if not column.categories:
        yield from _number(gaps, name)
        return
    if gaps.beyond(key := f"unseen:{name}") > 0.02:
        yield _share(gaps, key, Property.CATEGORY, name, "has an unknown category")
    known = column.categories[:_MOST_CATEGORIES]
    moved = [gaps.beyond(f"category {index}:{name}") for index in range(len(known))]
    index = int(np.argmax(moved) if max(moved) > 0.05 else np.argmin(moved))
    if abs(moved[index]) > 0.05:
        yield _share(
            gaps, f"category {index}:{name}", Property.CATEGORY, name, f"is {known[index]}"
        )


def _share(gaps: Gaps, key: str, what: Property, name: str, words: str) -> tuple[float, Change]:
    before, after = gaps.usual(key), gaps.seen(key)
    text = f"{name} {words} in {after:.0%} of rows (usually {before:.0%})"
    size = abs(after - before) / max(gaps.deviation(key), 0.1)
    return size, Change(what, Trend.of(after - before), text, before, after, name)


def _number(gaps: Gaps, name: str) -> Iterator[tuple[float, Change]]:
    key = f"value:{name}"
    before, after, values = gaps.usual(key), gaps.seen(key), gaps.traits.column(key)
    usual, (low, high) = gaps.deviation(key), gaps.bounds(key)
    size = abs(gaps.beyond(key)) / max(usual, 1e-6 * abs(before), 1e-12)
    # A feature of few values, such as a flag, is often constant by chance or within one class.
    is_continuous = high - low > 3 * usual > 0 and low + usual < before < high - usual
    is_trusted = gaps.doubt.deviations < 0.5 and len(values) / gaps.doubt.frames >= 30
    if is_trusted and is_continuous and values.min() == values.max():
        text = f"{name} is stuck at {figure(after)} (usually {figure(low)} to {figure(high)})"
        yield max(size, 3), Change(Property.FEATURE, Trend.CHANGED, text, before, after, name)
    if size > 0.25:
        words = f"{'much ' * (size > 2)}{'higher' if after > before else 'lower'}"
        text = f"{name} is {words} (mean {figure(before)} to {figure(after)})"
        yield size, Change(Property.FEATURE, Trend.of(after - before), text, before, after, name)
    room = 0.5 * (high - low) if not is_trusted else 0
    outside = float(((values < low - room) | (values > high + room)).mean())
    if len(values) / gaps.doubt.frames >= 30 and outside > 0.2 and values.std() > 1.7 * usual > 0:
        text = f"{name} varies more (deviation {figure(usual)} to {figure(values.std())})"
        change = Change(Property.SPREAD, Trend.UP, text, usual, float(values.std()), name)
        yield float(values.std()) / usual - 1, change
