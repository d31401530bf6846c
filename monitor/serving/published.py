"""The published swap: an activation as JSON. Readers ignore keys that they do not know.

The first release's readers pass over a document of more than `MAX_BYTES`. So a larger one is
published twice: whole in a place that they never read, and as a head that names only the default.
"""

import json
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import from_json

from monitor.domain.decisions import Activation
from monitor.domain.time import format_time

MAX_BYTES = 1 << 16
MAX_WHOLE_BYTES = 128 << 20  # enough for the most segments, with the longest names

_ACTIVATION = TypeAdapter(Activation)


class Documents(NamedTuple):
    head: bytes
    whole: bytes | None  # None if the head holds it all


def swap_fields(activation: Activation) -> dict[str, Any]:
    fields = {**asdict(activation), "time": format_time(activation.time)}
    absent = {key for key in ("parent", "exceptions", "segments") if not fields[key]}
    return {key: value for key, value in fields.items() if key not in absent}


def encode_swap(activation: Activation) -> Documents:
    whole = _line(swap_fields(activation))
    if len(whole) <= MAX_BYTES:
        return Documents(whole, None)
    default = swap_fields(replace(activation, exceptions=(), segments=None))
    # Null and not absent, so that no reader that routes takes the head for the whole assignment.
    return Documents(_line({**default, "exceptions": None}), whole)


def decode_swap(data: bytes) -> Activation | None:
    """None for anything that is not a published swap, and for the head of a large one."""
    try:
        return _ACTIVATION.validate_json(data)
    except ValueError:
        return None


def decode_head(data: bytes) -> Activation | None:
    """What the first release reads of a swap: its default. None for anything else."""
    try:
        return _ACTIVATION.validate_python({**from_json(data), "exceptions": ()})
    except (ValueError, TypeError):
        return None


def later(known: Activation | None, read: Activation | None) -> Activation | None:
    """The swap to follow: what was just read, unless its generation is lower."""
    if read is None or (known is not None and read.generation < known.generation):
        return known
    return read


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode() + b"\n"
