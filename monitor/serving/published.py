"""The published swap: an activation as JSON. Readers ignore keys that they do not know."""

import json
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from monitor.domain.decisions import Activation
from monitor.domain.time import format_time

MAX_BYTES = 1 << 16

_ACTIVATION = TypeAdapter(Activation)


def swap_fields(activation: Activation) -> dict[str, Any]:
    fields = {**asdict(activation), "time": format_time(activation.time)}
    absent = {key for key in ("parent", "exceptions", "segments") if not fields[key]}
    return {key: value for key, value in fields.items() if key not in absent}


def encode_swap(activation: Activation) -> bytes:
    return json.dumps(swap_fields(activation)).encode()


def decode_swap(data: bytes) -> Activation | None:
    """None for anything that is not a published swap."""
    try:
        return _ACTIVATION.validate_json(data) if len(data) <= MAX_BYTES else None
    except ValueError:
        return None


def later(known: Activation | None, read: Activation | None) -> Activation | None:
    """The swap to follow: what was just read, unless its generation is lower."""
    if read is None or (known is not None and read.generation < known.generation):
        return known
    return read
