"""Delayed labels: JSON, JSON Lines or CSV with a record's `id` and its `label` or `labels`."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.delimited import CsvFile
from monitor.records.naming import as_name

MAX_BYTES = 16 << 20
_FORM = 'write {"id": "a1", "labels": [3, 0]}, or CSV with the columns id and label'

Entry = tuple[str, Any, Any]  # where it stands, the id and the label or labels


def read_labels(data: bytes) -> dict[str, list[int]]:
    """Each record's labels. Entries that repeat an id follow one another, sample by sample."""
    if len(data) > MAX_BYTES:
        raise BadRecord(Cause.OVERSIZED, "labels come at most 16 MiB at a time; split them")
    try:
        text = data.decode("utf-8-sig")
        entries = list(_json(text) if text.lstrip()[:1] in ("{", "[") else _csv(data))
    except UnicodeDecodeError:
        raise BadRecord(Cause.MALFORMED, "the labels are not UTF-8; save them as that") from None
    except (ValueError, RecursionError) as error:
        raise BadRecord(Cause.MALFORMED, f"the labels cannot be read ({error}); {_FORM}") from None
    labels: dict[str, list[int]] = {}
    for place, record_id, given in entries:
        if not isinstance(record_id, str | int) or record_id == "" or given is None:
            raise BadRecord(Cause.MALFORMED, f"{place} lacks an id or a label; {_FORM}")
        values = given if isinstance(given, list) else [given]
        labels.setdefault(as_name(record_id) or "", []).extend(
            _index(value, place) for value in values
        )
    if not labels:
        raise BadRecord(Cause.EMPTY, f"there are no labels; {_FORM}")
    return labels


def _json(text: str) -> Iterator[Entry]:
    decoder, space, values = json.JSONDecoder(), re.compile(r"\s*"), []
    at = len(text) - len(text.lstrip())
    while at < len(text):
        value, at = decoder.raw_decode(text, at)
        values += value if isinstance(value, list) else [value]
        at = gap.end() if (gap := space.match(text, at)) else at
    for number, value in enumerate(values, start=1):
        fields = value if isinstance(value, dict) else {}
        yield f"entry {number}", fields.get("id"), fields.get("labels", fields.get("label"))


def _csv(data: bytes) -> Iterator[Entry]:
    table = CsvFile(io.BytesIO(data), [["id"], ["label", "labels"]], _FORM)
    columns = table.column("id") or 0, table.column("label", "labels") or 0
    for line, cells, _, fault in table.rows(1 + max(columns)):
        if fault:
            raise fault
        record_id, label = (cells[column].strip() for column in columns)
        yield f"line {line}", record_id, label or None


def _index(value: Any, place: str) -> int:
    # Data frames write whole numbers as 3.0, and some spreadsheets as 3,0.
    if match := re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", str(value)):
        return int(match[1])
    shown = repr(value)[:40]
    raise BadRecord(Cause.BAD_LABELS, f"{place}: {shown} is not a class index, like 0 or 17")
