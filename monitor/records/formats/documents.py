"""Parsing JSON within bounds on memory and nesting."""

import base64
import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import from_json

from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import MAX_AXES, Array, check_size, malformed

# Roughly what each character's value, list, object or string takes once parsed.
_PARSED_BYTES = {b",": 32, b"[": 72, b"{": 232, b":": 80}
_NEXT_VALUE = re.compile(r"[^\s\x1a\x1e\ufeff]")


def check_parsed_size(data: bytes, decoded_limit: int) -> None:
    """Parsed JSON can take 80 times the room of its text. It may take twice a decoded record's."""
    limit = 2 * decoded_limit
    if len(data) * max(_PARSED_BYTES.values()) > limit:
        size = sum(data.count(mark) * each for mark, each in _PARSED_BYTES.items())
        check_size("parsing this JSON", size, limit)


def parse_json(data: bytes, decoded_limit: int) -> Any:
    """The parser itself refuses nesting past 200 levels."""
    check_parsed_size(data, decoded_limit)
    try:
        return from_json(data.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a"))
    except ValueError as error:
        raise _not_json(data, error) from None


def parse_documents(data: bytes, decoded_limit: int) -> Iterator[Any]:
    """JSON values that follow one another, however each is laid out."""
    check_parsed_size(data, decoded_limit)
    try:
        yield from_json(data.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a"))
        return
    except ValueError as error:
        if not str(error).startswith("trailing characters"):
            raise _not_json(data, error) from None
    try:
        text, at, decoder = data.decode("utf-8-sig"), 0, json.JSONDecoder()
        while start := _NEXT_VALUE.search(text, at):
            _, at = decoder.raw_decode(text, start.start())
            yield from_json(text[start.start() : at])  # for its limits, which json lacks
    except (ValueError, RecursionError) as error:
        raise _not_json(data, error) from None


def _not_json(data: bytes, error: Exception) -> BadRecord:
    try:
        data.decode()
    except UnicodeDecodeError as undecoded:
        if undecoded.end < len(data):
            return BadRecord(Cause.MALFORMED, "the JSON is not UTF-8; save the file as that")
    reason = ascii(str(error))[1:-1][:160]
    if reason.startswith("recursion"):
        return BadRecord(Cause.MALFORMED, "the JSON is nested more than 200 deep")
    state = "truncated" if reason.startswith("EOF") else "invalid"
    return BadRecord(Cause.MALFORMED, f"{state} JSON: {reason}")


def from_base64(text: Any) -> bytes:
    with malformed("base64"):
        plain = text.rpartition(";base64,")[2].replace("\r", "").replace("\n", "")
        return base64.b64decode(plain + "=" * (-len(plain) % 4), altchars="-_", validate=True)


def numbers(nested: Any) -> Array:
    """Turn nested lists into an array, of whichever numeric type holds them."""
    first, depth = nested, 0
    while isinstance(first, list) and first:
        first, depth = first[0], depth + 1
    if depth > MAX_AXES:
        raise BadRecord(Cause.WRONG_SHAPE, f"the data is nested more than {MAX_AXES} deep")
    # Left to choose a type, numpy would widen every number to the length of one long string.
    array = np.array(nested, dtype=object) if not isinstance(first, list) else np.empty(0)
    kinds = set(map(type, array.ravel())) if array.size else set()
    if list in kinds:
        raise BadRecord(Cause.WRONG_SHAPE, "the nested lists differ in length")
    if type(None) in kinds:
        raise BadRecord(Cause.NON_FINITE, "the data holds null")
    if not kinds <= {int, float, bool}:
        raise BadRecord(Cause.WRONG_TYPE, "the data holds something other than numbers")
    try:
        if float in kinds:
            return array.astype(np.float64)
        return array.astype(np.uint64 if array.max(initial=0) >= 1 << 63 else np.int64)
    except OverflowError:
        raise BadRecord(Cause.WRONG_TYPE, "the data holds an integer that is too large") from None


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list):
        for inner in nested:
            yield from leaves(inner)
    else:
        yield nested


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """Convert to a declared type. Floats round, but an integer type must hold every value."""
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise BadRecord(Cause.WRONG_TYPE, f"the data holds values that do not fit {dtype.name}")
    return converted
