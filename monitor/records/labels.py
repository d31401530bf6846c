"""Delayed labels: JSON, JSON Lines or CSV with a record's `id` and its `label` or `labels`."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import as_name
from monitor.domain.windows import SampleAddress
from monitor.records.formats.recognition import Format, recognise, unread_kind
from monitor.records.keys import folded
from monitor.records.label_values import class_index
from monitor.records.tables.delimited import CsvFile, CsvRow
from monitor.records.tables.totals import is_total

MAX_BYTES = 16 << 20
_FORM = 'write {"id": "a1", "labels": [3, 0]}, or CSV with the columns id and label'
_NOTE = re.compile(r"^[ \t]*(#|//|```)[^\r\n]*", re.MULTILINE)  # a comment, or a Markdown fence
_BINARY = (Format.NPY, Format.SAFETENSORS, Format.PARQUET)

Entry = tuple[str, Any, Any]  # where it stands, the id and the label or labels


def read_labels(data: bytes, classes: tuple[str, ...] = ()) -> dict[str, list[int]]:
    """Each record's labels. Entries that repeat an id follow one another, sample by sample."""
    if len(data) > MAX_BYTES:
        raise BadRecord(Cause.OVERSIZED, "labels come at most 16 MiB at a time; split them")
    if data.startswith(b"PK\3\4"):
        raise BadRecord(Cause.MALFORMED, "this is a spreadsheet or an archive; save it as CSV")
    if data and recognise(data) in _BINARY:
        raise BadRecord(Cause.MALFORMED, f"labels are not read from arrays or Parquet; {_FORM}")
    if kind := unread_kind(data):
        raise BadRecord(Cause.MALFORMED, f"this is {kind}")
    try:
        text = _NOTE.sub("", data.decode("utf-8-sig"))
        entries = list(_json(text) if text.lstrip()[:1] in ("{", "[", "") else _csv(data))
    except UnicodeDecodeError:
        raise BadRecord(Cause.MALFORMED, "the labels are not UTF-8; save them as that") from None
    except (ValueError, RecursionError) as error:
        raise BadRecord(Cause.MALFORMED, f"the labels cannot be read ({error}); {_FORM}") from None
    labels: dict[str, list[int]] = {}
    for place, record_id, given in entries:
        if given is None and SampleAddress.of(str(record_id)):
            continue  # a row of an exported sheet that nobody filled in
        if not isinstance(record_id, str | int) or record_id == "":
            raise BadRecord(Cause.MALFORMED, f"{place} has no id; {_FORM}")
        if given is None:
            raise BadRecord(Cause.MALFORMED, f"{place} has no label; give it one, or remove it")
        values = given if isinstance(given, list) else [given]
        try:
            indexes = [class_index(value, classes) for value in values]
        except BadRecord as error:
            raise BadRecord(error.cause, f"{place}: {error}") from None
        labels.setdefault(as_name(record_id) or "", []).extend(indexes)
    if not labels:
        raise BadRecord(Cause.EMPTY, f"there are no labels; {_FORM}")
    return labels


def _json(text: str) -> Iterator[Entry]:
    decoder, space, values = json.JSONDecoder(), re.compile(r"[\s\x1a\ufeff]*"), []
    at = len(text) - len(text.lstrip())
    while at < len(text):
        value, at = decoder.raw_decode(text, at)
        values += value if isinstance(value, list) else [value]
        at = gap.end() if (gap := space.match(text, at)) else at
    for number, value in enumerate(values, start=1):
        fields = {folded(key): v for key, v in value.items()} if isinstance(value, dict) else {}
        yield f"entry {number}", fields.get("id"), fields.get("labels", fields.get("label"))


def _csv(data: bytes) -> Iterator[Entry]:
    table = CsvFile(io.BytesIO(data), [["id"], ["label", "labels"]], _FORM)
    columns = table.column("id") or 0, table.column("label", "labels") or 0
    rows = list(table.rows(1 + max(columns)))
    if len(rows) > 2 and _is_totals_row(rows, columns[1]):
        rows.pop()
    for line, cells, _, fault in rows:
        if fault:
            raise fault
        record_id, label = (cells[column].strip() for column in columns)
        yield f"line {line}", record_id, label or None


def _is_totals_row(rows: list[CsvRow], column: int) -> bool:
    """Whether the last row says `Total`, over nothing or over the sum of the labels."""
    if any(row.fault for row in rows) or not is_total(rows[-1].cells[0]):
        return False
    *labels, last = (row.cells[column].strip() for row in rows)
    numbers = [int(label) for label in labels if label.isdecimal() and len(label) < 10]
    return not last or (last == str(sum(numbers)) and sum(numbers) > max(numbers, default=0))
