"""Rows with named features: CSV, JSON Lines and JSON objects."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import IO, Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.records.formats.content import (
    Content,
    as_labels,
    bad_labels,
    brief,
    check_size,
)
from monitor.records.formats.delimited import CsvFile, is_total, text_lines
from monitor.records.formats.features import (
    MAX_NUMBER_LENGTH,
    decimal_mark,
    is_ambiguous,
    read_numbers,
    scaled,
)
from monitor.records.naming import field_name

MAX_ROWS = 1_000_000  # of one record
BLOCK_CELLS = 1 << 16

_NESTED = frozenset({list, dict})


class Row(NamedTuple):
    number: int
    cells: list[Any]  # the features, then the label, the segment and the id; None where absent


@dataclass(frozen=True)
class Table:
    rows: Iterable[Row]
    unit: str = "line"  # what the rows' numbers count
    doubtful_marks: str = ","  # those that may be either a decimal mark or a thousands separator


def from_objects(objects: Sequence[Any], settings: DecodeSettings) -> Table:
    return Table(_object_rows(enumerate(objects, start=1), "row", settings), "row")


def from_json_lines(file: IO[bytes], settings: DecodeSettings) -> Table:
    return Table(_object_rows(_parse_lines(file), "line", settings))


def from_csv(file: IO[bytes], settings: DecodeSettings) -> Table:
    table = open_csv(file, settings)
    doubtful = ".," if table.delimiter == ";" else ","
    return Table(_csv_rows(table, settings), doubtful_marks=doubtful)


def open_csv(file: IO[bytes], settings: DecodeSettings) -> CsvFile:
    wanted = [[name] for name in settings.feature_names]
    return CsvFile(file, wanted, "its header must name all of records.features")


def is_json_lines(head: bytes, settings: DecodeSettings) -> bool:
    """Whether the first line is a row by itself."""
    line = re.match(rb"\s*\{[^\r\n]*[\r\n]", head.removeprefix(codecs.BOM_UTF8))
    try:
        return line is not None and is_row(from_json(line[0]), settings)
    except ValueError:
        return False


def is_row(value: Any, settings: DecodeSettings) -> bool:
    return isinstance(value, dict) and any(name in value for name in settings.feature_names)


def are_rows(value: Any, settings: DecodeSettings) -> bool:
    return isinstance(value, list) and bool(value) and is_row(value[0], settings)


def read_whole(table: Table, settings: DecodeSettings) -> Content:
    """Read a table as one record, which has one segment."""
    parts: list[Content] = []
    segment, rows = field_name(settings.segment) or "", 0
    for part in read_parts(table, settings):
        rows += len(part.batch)
        check_rows(rows)
        check_size("the table", 4 * rows * len(settings.features), settings.max_decoded_size)
        if parts and part.fields.get(segment) != parts[0].fields.get(segment):
            problem = f"the rows differ in {segment}; send each segment as a record of its own"
            raise BadRecord(Cause.MALFORMED, problem)
        parts.append(part)
    labels = [part.batch.labels for part in parts if part.batch.labels is not None]
    inputs = np.concatenate([array for part in parts for array in part.batch.arrays])
    labelled = len(labels) == len(parts)
    return Content(Batch(inputs, np.concatenate(labels) if labelled else None), parts[0].fields)


def read_parts(table: Table, settings: DecodeSettings) -> Iterator[Content]:
    """Read a table in bounded parts, each of one segment."""
    rows, width, empty = iter(table.rows), len(settings.features), True
    decimal: str | None = settings.decimal
    names = field_name(settings.segment), field_name(settings.id)
    while block := list(islice(rows, max(BLOCK_CELLS // width, 1))):
        cells = [cell for row in block for cell in row.cells[:width]]
        decimal = decimal or _infer_decimal(table, block, cells)
        batch, start, empty = _batch(table, block, cells, decimal or ".", settings), 0, False
        for _, run in groupby(block, key=lambda row: row.cells[-2]):
            stop = start + sum(1 for _ in run)
            values = zip(names, block[start].cells[-2:], strict=True)
            yield Content(batch[start:stop], {name: value for name, value in values if name})
            start = stop
    if empty:
        raise BadRecord(Cause.EMPTY, "the table has no rows")


def count_lines(data: bytes) -> int:
    return max(data.count(b"\n"), data.count(b"\r"))


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise BadRecord(Cause.OVERSIZED, f"a record may hold {MAX_ROWS:,} rows; split the table")


def _names(settings: DecodeSettings) -> list[str | None]:
    others = settings.labels, field_name(settings.segment), field_name(settings.id)
    return [*settings.feature_names, *others]


def _csv_rows(table: CsvFile, settings: DecodeSettings) -> Iterator[Row]:
    columns = [table.column(name) for name in _names(settings)]
    totals: list[Row] = []  # a spreadsheet's closing sums, unless more rows follow
    for line, cells, _, fault in table.rows(1 + max(c for c in columns if c is not None)):
        if fault:
            raise fault
        yield from totals
        row = Row(line, [None if column is None else cells[column] for column in columns])
        totals = [row] if is_total(cells[0]) else []
        if not totals:
            yield row


def _parse_lines(file: IO[bytes]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text_lines(file), start=1):
        try:
            if line.strip():
                yield number, from_json(line.encode(errors="surrogateescape"))
        except ValueError as error:
            problem = f"line {number} is not JSON: {str(error).partition(' at line')[0]}"
            raise BadRecord(Cause.MALFORMED, problem) from None


def _object_rows(
    objects: Iterable[tuple[int, Any]], unit: str, settings: DecodeSettings
) -> Iterator[Row]:
    names = _names(settings)
    for number, value in objects:
        if not is_row(value, settings):
            raise BadRecord(Cause.MALFORMED, f"{unit} {number} holds none of records.features")
        cells = [value.get(name) for name in names]
        # Refused here, since a block of rows that held such cells could fill memory.
        if not _NESTED.isdisjoint(map(type, cells)):
            name = next(name for name in names if type(value.get(name)) in _NESTED)
            problem = f"{unit} {number}, {name}: {brief(value[name])} is not a single value"
            raise BadRecord(Cause.WRONG_TYPE, problem)
        yield Row(number, cells)


def _infer_decimal(table: Table, block: list[Row], cells: list[Any]) -> str | None:
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) <= MAX_NUMBER_LENGTH]
    mark = decimal_mark(texts)
    if mark is None and is_ambiguous("\n".join(texts), table.doubtful_marks):
        cell = next(cell for cell in texts if is_ambiguous(cell, table.doubtful_marks))
        row = block[cells.index(cell) * len(block) // len(cells)]
        raise BadRecord(
            Cause.WRONG_TYPE,
            f"{table.unit} {row.number}: {brief(cell)} could be a decimal or thousands; "
            'set records.decimal to "." or ","',
        )
    return mark


def _batch(
    table: Table, block: list[Row], cells: list[Any], decimal: str, settings: DecodeSettings
) -> Batch:
    features, width = settings.features, len(settings.features)

    def place(row: int) -> str:
        return f"{table.unit} {block[row].number}"

    values = read_numbers(
        cells, decimal, lambda i: f"{place(i // width)}, {features[i % width].name}"
    )
    inputs = scaled(values.reshape(-1, width), features, place)
    given = [row.cells[width] for row in block]
    if all(label in (None, "") for label in given):
        return Batch(inputs)
    try:
        labels = read_numbers(given, decimal, place)
    except BadRecord as error:
        raise bad_labels(str(error)) from None
    return Batch(inputs, as_labels(labels, len(block)))
