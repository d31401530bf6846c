"""From a table's cells to a model's inputs."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from monitor.config.stream.records import Feature
from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import Array, brief

MAX_NUMBER_LENGTH = 100  # past it a cell is not worth a closer look

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?", "-"), math.nan
)
_OTHER_MARK = {".": ",", ",": "."}
# 1,234 is a thousand or so in one country, and one and a bit in another.
_AMBIGUOUS = {
    mark: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\d.,eE])") for mark in ".,"
}
_DECIMAL = {mark: re.compile(rf"^[^{mark}\n]*[{mark}]\d+([eE]\S+)?\s*$", re.M) for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that these numbers prove to be their decimal one, if they do."""
    text = "\n".join(cells)
    marks = (mark for mark in ".," if mark in text)
    return next((m for m in marks if _DECIMAL[m].search(_AMBIGUOUS[m].sub("", text))), None)


def is_ambiguous(cell: str, marks: str) -> bool:
    return any(_AMBIGUOUS[mark].search(cell) for mark in marks)


def read_numbers(cells: Sequence[Any], decimal: str, place: Callable[[int], str]) -> Array:
    """Read cells as float64, with NaN for a missing value. `place` names a cell by its index."""
    if decimal == ".":
        try:
            return np.fromiter(map(float, cells), np.float64, len(cells))
        except (TypeError, ValueError, OverflowError):
            pass
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            values[index] = _number(cell, decimal)
        except (TypeError, ValueError, OverflowError):
            mixed = isinstance(cell, str) and re.search(rf"\d[{_OTHER_MARK[decimal]}]\d", cell)
            hint = f" whose decimal mark is {decimal!r}; see records.decimal" if mixed else ""
            problem = f"{place(index)}: {brief(cell)} is not a number{hint}"
            raise BadRecord(Cause.WRONG_TYPE, problem) from None
    return values


def scaled(values: Array, features: Sequence[Feature], place: Callable[[int], str]) -> Array:
    """Fill and standardise `(rows, features)` values. `place` names a row by its index."""
    fills = [math.nan if feature.fill is None else feature.fill for feature in features]
    filled = np.where(np.isnan(values), fills, values)
    with np.errstate(over="ignore"):
        standard = (filled - [f.mean for f in features]) / [f.std for f in features]
        inputs: Array = standard.astype(np.float32)
    if not (finite := np.isfinite(inputs)).all():
        row, column = map(int, np.unravel_index(finite.argmin(), finite.shape))
        missing = np.isnan(filled[row, column])
        problem = "has no value; send one, or give the feature a fill" if missing else "is infinite"
        raise BadRecord(Cause.NON_FINITE, f"{place(row)}: {features[column].name} {problem}")
    return inputs


def _number(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        return math.nan if cell is None else float(cell)
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if len(text) > MAX_NUMBER_LENGTH:
        raise ValueError("too long")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal}]", "", text)
    if _OTHER_MARK[decimal] in text:
        raise ValueError(text)
    return float(text.replace(",", "."))
