"""The JSON that pandas, MLflow and Seldon write for a data frame, as an object for each row."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.records.tables.rows import columns_among, is_row

# The keys of a frame's column names and of its rows, and the keys that such a frame lies under.
_SPLIT_KEYS = (("columns", "data"), ("names", "ndarray"))
_WRAPPERS = ("dataframe_split", "data")


def frame_rows(document: Mapping[str, Any], settings: DecodeSettings) -> Iterator[Any] | None:
    """None unless it is a frame with the inputs' columns. A bad row is a `BadRecord`."""
    for frame in (document, *map(document.get, _WRAPPERS)):
        for keys in _SPLIT_KEYS if isinstance(frame, dict) else ():
            names, rows = (frame.get(key) if frame else None for key in keys)
            if isinstance(names, list) and isinstance(rows, list):
                names = list(map(str, names))
                if is_row(dict.fromkeys(names, ""), settings):
                    return _split_rows(names, rows, settings)
    if not document or not all(isinstance(value, dict) for value in document.values()):
        return None
    first = next(iter(document.values()))
    if _are_numbered(document) and is_row(first, settings):
        return iter(document.values())
    if _are_numbered(first) and is_row(dict.fromkeys(document, ""), settings):
        used = {name: document[name] for name in columns_among(document, settings) if name}
        if all(column.keys() == first.keys() for column in used.values()):
            return ({name: column[index] for name, column in used.items()} for index in first)
    return None


def _split_rows(names: list[str], rows: Sequence[Any], settings: DecodeSettings) -> Iterator[Any]:
    used = {name: names.index(name) for name in columns_among(names, settings) if name}
    for number, row in enumerate(rows, start=1):
        if isinstance(row, list) and len(row) == len(names):
            yield {name: row[index] for name, index in used.items()}
        else:
            yield BadRecord(Cause.MALFORMED, f"row {number} is not a list of {len(names)} cells")


def _are_numbered(keys: Mapping[str, Any]) -> bool:
    return bool(keys) and all(key.isdecimal() for key in islice(keys, 8))
