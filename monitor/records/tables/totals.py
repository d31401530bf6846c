"""Telling a spreadsheet's rows of sums and averages from samples, by their numbers."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.records.formats.content import Array

_SUMS = (
    "(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal|somme|suma|soma"
    "|итого|всего|合計|合计|总计|합계"
)
_MEANS = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|平均"
_TOTAL = re.compile(_SUMS, re.IGNORECASE)
_MEAN = re.compile(rf"\b(?:{_MEANS})\b", re.IGNORECASE)
_SUMMARY = re.compile(rf"\b(?:{_SUMS}|{_MEANS})\b", re.IGNORECASE)
_MAX_HEADING = 40
_ROUNDING = 0.005  # how far a total may be from the sum of cells that were rounded for show


class Heading(NamedTuple):
    """The first cell of a row that may sum up others: a word such as `Total`, or nothing."""

    text: str
    is_last: bool = False  # of the table's rows


def is_total(cell: str) -> bool:
    """Whether a spreadsheet might head its closing sums with this."""
    return _TOTAL.fullmatch(cell.strip(" :")) is not None


def could_head_summary(cell: str) -> bool:
    return len(cell) <= _MAX_HEADING and (not cell or _SUMMARY.search(cell) is not None)


class _ColumnSums:
    def __init__(self, width: int) -> None:
        self._sums, self._counts, self._terms = np.zeros((3, width))

    def add(self, values: Array) -> None:
        self._sums += np.nansum(values, axis=0)
        self._counts += (~np.isnan(values)).sum(axis=0)
        self._terms += (np.nan_to_num(values) != 0).sum(axis=0)

    def are_held_by(self, row: Array, heading: Heading) -> bool:
        """The less a heading says, the more numbers must add up, since small ones do by chance."""
        is_plain = heading.is_last and is_total(heading.text)
        least_terms = 1 if is_plain else 2 if heading.text else 3
        expected = self._sums / self._counts if _MEAN.search(heading.text) else self._sums
        agrees = np.isclose(row, expected, _ROUNDING, 0)
        is_telling = (agrees & (self._terms >= least_terms)).any()
        return bool(is_telling and (agrees | np.isnan(row)).all())

    def are_partly_held_by(self, row: Array) -> bool:
        return bool((np.isclose(row, self._sums, _ROUNDING, 0) & (row != 0)).any())


class Totals:
    """Follows the blocks of one table."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._whole, self._group = _ColumnSums(width), _ColumnSums(width)
        self._usual: set[str] = set()  # headings that samples have had

    def find(self, values: Array, headings: Mapping[int, Heading]) -> tuple[list[int], list[int]]:
        """The rows of these numbers that sum up others, and those that only look as if they did."""
        summaries, doubtful, start = [], [], 0
        with np.errstate(all="ignore"):
            for index, heading in headings.items():
                is_usual = heading.text in self._usual
                is_closing = heading.is_last and is_total(heading.text)
                if is_usual and not is_closing:
                    continue
                self._add(values[start:index])
                row, start = values[index], index + 1
                if any(sums.are_held_by(row, heading) for sums in (self._whole, self._group)):
                    summaries.append(index)
                    self._group = _ColumnSums(self._width)
                elif is_usual or not is_closing:
                    self._usual.add(heading.text)
                    start = index
                elif np.isnan(row).all() or self._whole.are_partly_held_by(row):
                    summaries.append(index)
                else:
                    doubtful.append(index)
            self._add(values[start:])
        return summaries, doubtful

    def _add(self, values: Array) -> None:
        self._whole.add(values)
        self._group.add(values)
