"""What a label means: a class's index, or its name in the manifest."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import brief, listing
from monitor.records.keys import folded
from monitor.records.tables.numbers import is_missing, plain, spreadsheet_error

# Data frames write whole numbers as 3.0, and some spreadsheets as 3,0.
_INDEX = re.compile(r"\+?([0-9]{1,9})(?:[.,]0{1,2}|\.0{4,})?")
_SCIENTIFIC = re.compile(r"[0-9](\.[0-9]{1,30})?[eE]\+0[0-8]")  # as numpy.savetxt writes labels
_BOOLEANS = {"false": 0, "true": 1}


def class_index(label: Any, classes: tuple[str, ...], *, booleans: bool = False) -> int:
    """A number is always an index, even where the classes are named by numbers.

    >>> [class_index(label, ("cat", "dog")) for label in ("Dog", 0, "1.0")]
    [1, 0, 1]
    """
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    if match := _INDEX.fullmatch(plain(text)):
        return int(match[1])
    if _SCIENTIFIC.fullmatch(text.strip()) and (number := float(text)).is_integer():
        return int(number)
    if label is None or not text.strip():
        raise BadRecord(Cause.BAD_LABELS, "the label is missing")
    if (index := named_class(text, classes)) is not None:
        return index
    if booleans and folded(text) in _BOOLEANS:
        return _BOOLEANS[folded(text)]
    if is_missing(text):
        raise BadRecord(Cause.BAD_LABELS, f"the label is missing: {brief(label)}")
    names = f"nor one of the model's classes: {listing(classes)}"
    advice = names if classes else "and the manifest names no `classes`"
    problem = f"is not a class index, like 0 or 17, {advice}"
    raise BadRecord(Cause.BAD_LABELS, f"{brief(label)} {spreadsheet_error(text) or problem}")


def named_class(name: str, classes: Sequence[str]) -> int | None:
    """The class of this name: as it is spelled, or else in any case."""
    indexes = _indexes(tuple(classes))
    found = indexes.get((name, True)) or indexes.get((folded(name), False), [])
    if len(found) > 1:
        problem = f"{brief(name)} names the classes {listing(found)}; give its index instead"
        raise BadRecord(Cause.BAD_LABELS, problem)
    return found[0] if found else None


@lru_cache(maxsize=16)
def _indexes(classes: tuple[str, ...]) -> dict[tuple[str, bool], list[int]]:
    indexes: dict[tuple[str, bool], list[int]] = {}
    for index, name in enumerate(classes):
        indexes.setdefault((name, True), []).append(index)
        indexes.setdefault((folded(name), False), []).append(index)
    return indexes
