"""From a table's blocks to batches. A row that cannot be used is left out, and counted."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import BadRows, Batch, as_text
from monitor.records.formats import strings
from monitor.records.formats.content import Array, Content, brief, check_size
from monitor.records.formats.joining import concatenated
from monitor.records.label_values import class_index
from monitor.records.naming import field_name
from monitor.records.tables.delimited import NOT_UTF8, is_undecoded
from monitor.records.tables.features import encoded, read_feature
from monitor.records.tables.numbers import MAX_NUMBER_LENGTH, decimal_mark, is_ambiguous
from monitor.records.tables.rows import Block, Faults, Table
from monitor.records.tables.totals import Totals

MAX_ROWS = 1_000_000  # of one record


def read_whole(table: Table, settings: DecodeSettings) -> Content:
    """Read a table as one record."""
    parts, bad, rows, size = [], BadRows(), 0, 0
    for part in read_parts(table, settings, bad):
        rows, size = rows + len(part.batch), size + part.batch.nbytes
        check_rows(rows + bad.count, settings)
        check_size("the table", size, settings.max_decoded_size)
        parts.append(part)
    return Content(
        replace(concatenated([part.batch for part in parts]), bad_rows=bad if bad.count else None),
        parts[0].fields,
        segments=[cell for part in parts for cell in part.segments or ()],
        places=np.concatenate([part.places for part in parts if part.places is not None]),
        filled=frozenset.intersection(*(part.filled for part in parts)),
    )


def read_parts(table: Table, settings: DecodeSettings, bad: BadRows) -> Iterator[Content]:
    """Read a table in bounded parts. Raises `BadRecord` if none of its rows can be used."""
    reader, is_empty = _BlockReader(table, settings, bad), True
    for block in table.blocks:
        if content := reader.read(block):
            is_empty = False
            yield content
    if is_empty:
        raise bad.first or BadRecord(Cause.EMPTY, "the table has no rows")


def most_rows(settings: DecodeSettings) -> int:
    return MAX_ROWS if settings.features else strings.MAX_TEXTS


def count_lines(data: bytes) -> int:
    return max(data.count(b"\n"), data.count(b"\r"))


def check_rows(count: int, settings: DecodeSettings | None = None) -> None:
    if count > (most := most_rows(settings) if settings else MAX_ROWS):
        raise BadRecord(Cause.OVERSIZED, f"a record may hold {most:,} rows; split the table")


class _BlockReader:
    def __init__(self, table: Table, settings: DecodeSettings, bad: BadRows) -> None:
        self._table, self._settings, self._bad = table, settings, bad
        self._decimal: str | None = settings.decimal
        self._numeric = np.array([not feature.categories for feature in settings.features], bool)
        self._totals = Totals(int(self._numeric.sum()))
        self._rows = 0
        self._fields: dict[str, Any] = {}

    def read(self, block: Block) -> Content | None:
        faults, count, settings = block.faults, len(block.numbers), self._settings

        def place(row: int) -> str:
            return f"{self._table.unit} {block.numbers[row]}"

        values, summaries = np.empty((count, 0)), list[int]()
        if settings.features:
            values = self._values(block, place, faults)
            batch = encoded(values, settings.features, place, faults)
            summaries = self._summaries(block, values[:, self._numeric])
            self._note_units(block, values[:, self._numeric])
        else:
            batch = self._texts(block, place, faults)
        labels, segments, ids = map(_plain_cells, block.columns[-3:])
        batch = replace(batch, labels=self._labels(labels, place, faults))
        # Labels that come later name the first row, even if that one is left out.
        if not self._fields and (name := field_name(settings.id)):
            self._fields = next(({name: id} for id in ids if id is not None), {})
        for row in summaries:
            faults.pop(row, None)
        kept = np.delete(np.arange(count), [*faults, *summaries])
        places = self._rows + kept - np.searchsorted(summaries, kept)
        self._rows += count - len(summaries)
        if faults:
            self._bad.add(faults[min(faults)], len(faults))
        if len(kept) < count:
            batch, segments = batch[kept], [segments[row] for row in kept.tolist()]
        if not len(kept):
            return None
        if not settings.features:
            batch = strings.as_images_if_encoded(batch, settings)
        columns = zip(settings.feature_names, values[kept].T, strict=True)
        filled = frozenset(name for name, column in columns if np.isnan(column).all())
        return Content(batch, self._fields, segments=segments, places=places, filled=filled)

    def _values(self, block: Block, place: Callable[[int], str], faults: Faults) -> Array:
        decimal = self._decimal = self._decimal or self._infer_decimal(block)
        pairs = zip(block.columns, self._settings.features, strict=False)
        columns = [read_feature(cells, f, decimal or ".", place, faults) for cells, f in pairs]
        return np.stack(columns, axis=1)

    def _infer_decimal(self, block: Block) -> str | None:
        numeric = [block.columns[index] for index in np.flatnonzero(self._numeric).tolist()]
        columns = [cells for cells in numeric if not isinstance(cells, np.ndarray)]
        texts = [c for cells in columns for c in cells if _is_short_text(c)]
        marks = self._table.doubtful_marks
        if (mark := decimal_mark(texts)) is None and is_ambiguous("\n".join(texts), marks):
            cell = next(cell for cell in texts if is_ambiguous(cell, marks))
            row = next(cells.index(cell) for cells in columns if cell in cells)
            raise BadRecord(
                Cause.WRONG_TYPE,
                f"{self._table.unit} {block.numbers[row]}: {brief(cell)} could be a decimal or "
                'thousands; set records.decimal to "." or ","',
            )
        return mark

    def _texts(self, block: Block, place: Callable[[int], str], faults: Faults) -> Batch:
        columns = block.columns[:-3]
        for cells in columns:
            for row, cell in enumerate(cells):
                if isinstance(cell, str) and is_undecoded(cell):
                    faults.setdefault(row, BadRecord(Cause.MALFORMED, f"{place(row)} {NOT_UTF8}"))
                elif not isinstance(cell, str | bytes):
                    problem = f"{place(row)}: {brief(cell)} is not text"
                    faults.setdefault(row, BadRecord(Cause.WRONG_TYPE, problem))
        if len(columns) == 1:
            return Batch(as_text(columns[0]))
        return Batch(dict(zip(self._settings.input_names, map(as_text, columns), strict=True)))

    def _labels(
        self, cells: Sequence[Any], place: Callable[[int], str], faults: Faults
    ) -> Array | None:
        if all(cell is None or cell == "" for cell in cells):
            return None
        labels = np.zeros(len(cells), np.int64)
        for row, cell in enumerate(cells):
            try:
                labels[row] = class_index(cell, self._settings.class_names, booleans=True)
            except BadRecord as error:
                problem = f"{place(row)}: {error}; to ignore labels, set records.labels to null"
                faults.setdefault(row, BadRecord(error.cause, problem))
        return labels

    def _summaries(self, block: Block, numbers: Array) -> list[int]:
        """The rows that hold sums or averages of others. One that only seems to is a fault."""
        summaries, doubtful = self._totals.find(numbers, block.headings)
        for row in doubtful:
            block.faults[row] = BadRecord(
                Cause.MALFORMED,
                f"line {block.numbers[row]} begins with {brief(block.headings[row].text)} like a "
                "row of totals, but does not hold the sums of the others; remove it, or reword it",
            )
        return summaries

    def _note_units(self, block: Block, numbers: Array) -> None:
        """Words where all the other rows have numbers are no categories."""
        fault = block.faults.get(0)
        if self._rows or not fault or fault.cause is not Cause.WRONG_TYPE or len(block.faults) > 1:
            return
        if len(numbers) > 1 and numbers.shape[1] > 1 and np.isnan(numbers[0]).all():
            problem = f"{self._table.unit} {block.numbers[0]} holds no numbers, like a row of units"
            block.faults[0] = BadRecord(Cause.WRONG_TYPE, f"{problem}; remove it")


def _plain_cells(cells: Sequence[Any]) -> Sequence[Any]:
    """A typed column's numbers as Python's, with None for NaN."""
    if not isinstance(cells, np.ndarray):
        return cells
    return [None if math.isnan(cell) else cell for cell in cells.tolist()]


def _is_short_text(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) <= MAX_NUMBER_LENGTH
