"""The rows of CSV, JSON Lines and JSON objects, as blocks of columns."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import IO, Any, NamedTuple

from pydantic_core import from_json

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import TEXT_PAIR
from monitor.records.formats.content import brief, listing
from monitor.records.formats.recognition import NO_KNOWN_FORMAT
from monitor.records.formats.responses import is_about_answers
from monitor.records.keys import column_key, field_value, find_name
from monitor.records.naming import field_name
from monitor.records.tables.delimited import (
    NOT_UTF8,
    CsvFile,
    NoTable,
    is_undecoded,
    text_lines,
)
from monitor.records.tables.totals import Heading, could_head_summary

BLOCK_CELLS = 1 << 16
TEXT_COLUMNS = ("text", "inputs")
"""Where text is looked for if `records.input` does not say."""

_NESTED = frozenset({list, dict})
# The keys under which Avro's JSON puts a value that may be null, and protobuf's wrappers theirs.
_VALUE_KEYS = frozenset({"double", "float", "int", "long", "boolean", "string", "value"})
_FIRST_ROWS = 32  # of a list, among which one must be usable
_MAX_PATH = 200  # characters, of the nested keys that are searched
_BLOCK_TEXTS = 64  # each may take a mebibyte

Faults = dict[int, BadRecord]
"""Why some rows of a block cannot be used, by their index in it."""


class Row(NamedTuple):
    number: int
    cells: Sequence[Any]  # the inputs, then the label, the segment and the id; None where absent
    fault: BadRecord | None = None
    heading: Heading | None = None


class Block(NamedTuple):
    numbers: Sequence[int]
    columns: Sequence[Sequence[Any]]  # in the order of a row's cells
    faults: Faults
    headings: Mapping[int, Heading] = {}  # of the rows that may sum up others, by their index


@dataclass(frozen=True)
class Table:
    blocks: Iterable[Block]
    unit: str = "line"  # what the rows' numbers count
    doubtful_marks: str = ","  # those that may be either a decimal mark or a thousands separator


def wanted_columns(settings: DecodeSettings) -> list[Sequence[str]]:
    """The names that each input's column may have."""
    return [[name] for name in settings.feature_names or settings.input_names] or [TEXT_COLUMNS]


def advice(settings: DecodeSettings) -> str:
    if settings.features:
        return "its header must name all of records.features"
    return (
        "name its columns of numbers in records.features, or its text in records.input; "
        'send a bare text as {"text": …}'
    )


def other_columns(settings: DecodeSettings) -> tuple[str | None, ...]:
    """The names of the label's, the segment's and the id's column."""
    return settings.labels, field_name(settings.segment), field_name(settings.id)


def columns_among(names: Collection[str], settings: DecodeSettings) -> list[str | None]:
    """Which of `names` gives each cell of a row."""
    check_no_pair(names, settings)
    others = ([name] if name else [] for name in other_columns(settings))
    wanted = [*wanted_columns(settings), *others]
    # A column that one name spells exactly is no other's in another case.
    exact = {name for choices in wanted for name in choices}
    free, counts = [name for name in names if name not in exact], Counter(iter(names))

    def find(name: str) -> str | None:
        return find_name([name] * counts[name] or free, name)

    return [next(filter(None, map(find, choices)), None) for choices in wanted]


def check_no_pair(names: Collection[str], settings: DecodeSettings) -> None:
    """Where no input is named, only `text` is read, which would be half of each sample."""
    if not (settings.features or settings.input) and all(name in names for name in TEXT_PAIR):
        problem = f"these are pairs of texts; set records.input to [{', '.join(TEXT_PAIR)}]"
        raise BadRecord(Cause.MALFORMED, problem)


def block_rows(settings: DecodeSettings) -> int:
    return max(BLOCK_CELLS // len(settings.column_names), 1) if settings.features else _BLOCK_TEXTS


def from_columns(columns: Sequence[Sequence[Any] | None], settings: DecodeSettings) -> Table:
    """`columns` are equally long, and in the order of a row's cells."""
    count, step = max(len(each) for each in columns if each is not None), block_rows(settings)

    def block(start: int) -> Block:
        numbers = range(start + 1, min(start + step, count) + 1)
        absent = [None] * len(numbers)
        return Block(
            numbers, [absent if c is None else c[start : start + step] for c in columns], {}
        )

    return Table(map(block, range(0, count, step)), "row")


def from_objects(objects: Iterable[Any], settings: DecodeSettings) -> Table:
    rows = _object_rows(enumerate(objects, start=1), "row", settings)
    return Table(_blocks(rows, settings), "row")


def from_json_lines(file: IO[bytes], settings: DecodeSettings) -> Table:
    return Table(_blocks(_object_rows(parse_lines(file), "line", settings), settings))


def from_csv(file: IO[bytes], settings: DecodeSettings) -> Table:
    table = open_csv(file, settings)
    blocks = _blocks(_csv_rows(table, settings), settings)
    return Table(blocks, "line", ".," if table.delimiter == ";" else ",")


def open_csv(file: IO[bytes], settings: DecodeSettings) -> CsvFile:
    wanted = wanted_columns(settings)
    try:
        return CsvFile(file, wanted, advice(settings))
    except NoTable:
        header = f"with a header that names {listing([names[0] for names in wanted])}"
        hint = "" if settings.features else f". If it is a table, {advice(settings)}"
        raise BadRecord(Cause.MALFORMED, f"{NO_KNOWN_FORMAT} {header}{hint}") from None


def is_json_lines(head: bytes, settings: DecodeSettings) -> bool:
    """Whether one of the first lines is a row by itself. A log may begin with a torn line."""
    lines = re.finditer(rb"(?:^|(?<=[\r\n]))(\S[^\r\n]*)[\r\n]", _unmarked(head).lstrip())
    for line in islice(lines, 3):
        try:
            if is_row(from_json(line[1]), settings):
                return not _unmarked(head).lstrip().startswith(b"[")
        except ValueError:
            if line[1].rstrip().endswith((b"{", b"[", b",")):  # a document of several lines
                return False
    return False


def is_row(value: Any, settings: DecodeSettings) -> bool:
    """Whether this names a feature or, without features, holds every input as text."""
    if not isinstance(value, dict):
        return False
    value = with_nested(value, settings)
    if settings.features:
        return not _column_keys(settings.feature_names).isdisjoint(map(column_key, value))
    if not settings.input and _has_other_input(value, settings):
        return False
    texts = {column_key(name) for name, cell in value.items() if isinstance(cell, str)}
    return all(not texts.isdisjoint(map(column_key, names)) for names in wanted_columns(settings))


def are_rows(value: Any, settings: DecodeSettings) -> bool:
    return isinstance(value, list) and any(is_row(each, settings) for each in value[:_FIRST_ROWS])


def parse_lines(file: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Each line's number, with its value or the `BadRecord` that says why it has none."""
    for number, line in enumerate(text_lines(file), start=1):
        # Files that were joined keep the byte order mark of each.
        text = line.strip().strip("\ufeff\x1a\x1e")
        if not text or text.startswith(("#", "//", "```")):
            continue
        try:
            yield number, from_json(text.encode(errors="surrogateescape"))
        except ValueError as error:
            reason = f"is not JSON: {str(error).partition(' at line')[0]}"
            problem = f"line {number} {NOT_UTF8 if is_undecoded(text) else reason}"
            yield number, BadRecord(Cause.MALFORMED, problem)


def with_nested(value: Any, settings: DecodeSettings) -> Any:
    """An object, with the nested values that the settings name, like `a.b`, as keys of its own."""
    return _with_nested(value, _dotted_names(settings))


def check_none_wrapped(
    value: Mapping[str, Any], keys: Sequence[str | None], settings: DecodeSettings, place: str
) -> None:
    """Refuse to fill a feature that the object holds further in. `keys` are `columns_among` it.

    It is not taken from there, since that may be its earlier value, or another party's.
    """
    if dict not in map(type, value.values()):
        return
    lacking = (name for name, key in zip(settings.feature_names, keys, strict=False) if not key)
    if not (names := {column_key(name.rpartition(".")[2]): name for name in lacking}):
        return
    named = {column_key(name) for name in settings.feature_names}
    for path, key in _inner_keys(value):
        name, found = names.get(column_key(key)), column_key(path)
        if name and found.endswith(column_key(name)) and found not in named:
            problem = f"{place} has no {name}, but {brief(path)}; name the feature that"
            raise BadRecord(Cause.MALFORMED, f"{problem}, or send {name} as null to fill it")


def _inner_keys(value: Mapping[str, Any], outer: str = "") -> Iterator[tuple[str, str]]:
    """The path and the name of each key within this object's objects."""
    for key, inner in value.items():
        if outer:
            yield outer + key, key
        if isinstance(inner, dict) and not is_about_answers(key) and len(outer + key) < _MAX_PATH:
            yield from _inner_keys(inner, f"{outer}{key}.")


def _as_block(rows: Sequence[Row]) -> Block:
    faults = {index: row.fault for index, row in enumerate(rows) if row.fault}
    headings = {index: row.heading for index, row in enumerate(rows) if row.heading}
    columns = list(zip(*(row.cells for row in rows), strict=True))
    return Block([row.number for row in rows], columns, faults, headings)


def _has_other_input(value: Mapping[str, Any], settings: DecodeSettings) -> bool:
    """Beside a request's samples or an object's address, a `text` is a caption."""
    has_samples = any(isinstance(value.get(key), list | dict) for key in ("inputs", "instances"))
    return has_samples or ("uri" in value and bool(settings.objects.allow))


def _dotted_names(settings: DecodeSettings) -> list[str]:
    names = (*settings.feature_names, *settings.input_names, *other_columns(settings))
    return [name for name in names if name and "." in name]


def _with_nested(value: Any, dotted: Sequence[str]) -> Any:
    """An object, with its nested values of these names as keys of its own."""
    if not (dotted and isinstance(value, dict)):
        return value
    found = {name: field_value(value, name) for name in dotted}
    return value | {name: cell for name, cell in found.items() if cell is not None}


def _unmarked(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8)


@lru_cache(maxsize=64)
def _column_keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(column_key, names))


def _blocks(rows: Iterator[Row], settings: DecodeSettings) -> Iterator[Block]:
    size = block_rows(settings)
    while block := list(islice(rows, size)):
        yield _as_block(block)


def _csv_rows(table: CsvFile, settings: DecodeSettings) -> Iterator[Row]:
    """A row of bare separators is a sample without values, unless only such rows follow it."""
    header = table.header.cells
    columns = [header.index(name) if name else None for name in columns_among(header, settings)]
    absent, needed = [None] * len(columns), 1 + max(c for c in columns if c is not None)
    starts_with_input = 0 in columns[:-3]
    fills_all = {feature.fill is None for feature in settings.features} == {False}
    held: Row | None = None  # until it is known whether it is the last
    empty: list[int] = []
    for line, cells, _, fault in table.rows(needed, with_empty=True):
        if not (cells or fault):
            empty.append(line)
            continue
        if held:
            yield held
        if empty:
            yield from (Row(n, absent, None if fills_all else _empty_row(n)) for n in empty)
            empty.clear()
        if fault:
            held = Row(line, absent, fault)
            continue
        may_sum = settings.features and could_head_summary(cells[0])
        heading = Heading(cells[0]) if may_sum and (cells[0] or not starts_with_input) else None
        held = Row(line, [None if c is None else cells[c] for c in columns], None, heading)
    if held:
        yield held._replace(heading=held.heading and held.heading._replace(is_last=True))
    if fills_all:  # a spreadsheet's margin, or samples that would take every fill
        yield from (Row(number, absent, _empty_row(number)) for number in empty)


def _empty_row(line: int) -> BadRecord:
    problem = f"line {line} is empty; remove it or, if it is a sample, write NA in a cell"
    return BadRecord(Cause.EMPTY, problem)


def _object_rows(
    objects: Iterable[tuple[int, Any]], unit: str, settings: DecodeSettings
) -> Iterator[Row]:
    width = len(wanted_columns(settings))
    absent, dotted = [None] * (width + 3), _dotted_names(settings)

    @lru_cache(maxsize=64)
    def keys_among(names: tuple[str, ...]) -> list[str | None]:
        return columns_among(names, settings)

    for number, given in objects:
        try:
            value = _with_nested(given, dotted)
            if isinstance(value, BadRecord):
                raise value
            keys = keys_among(tuple(value) if isinstance(value, dict) else ())
            if not any(keys[:width]):
                lacking = "none of records.features" if settings.features else "no text"
                raise BadRecord(Cause.MALFORMED, f"{unit} {number} holds {lacking}")
            if not all(keys[:width]):
                check_none_wrapped(value, keys, settings, f"{unit} {number}")
            yield Row(number, _cells(value, keys, f"{unit} {number}"))
        except BadRecord as error:
            yield Row(number, absent, error.with_traceback(None))


def _cells(value: Mapping[Any, Any], keys: Sequence[str | None], place: str) -> list[Any]:
    cells = [value.get(key) for key in keys]
    if _NESTED.isdisjoint(map(type, cells)):
        return cells
    cells = list(map(_unboxed, cells))
    for key, cell in zip(keys, cells, strict=True):
        # Refused here, since a block of rows that held such cells could fill memory.
        if type(cell) in _NESTED:
            problem = f"{place}, {brief(key)[1:-1]}: {brief(cell)} is not a single value"
            raise BadRecord(Cause.WRONG_TYPE, problem)
    return cells


def _unboxed(cell: Any) -> Any:
    """A value that is written as `[1.5]` or `{"double": 1.5}`."""
    if isinstance(cell, list) and len(cell) == 1:
        return cell[0]
    if isinstance(cell, dict) and len(cell) == 1 and cell.keys() <= _VALUE_KEYS:
        return next(iter(cell.values()))
    return cell
