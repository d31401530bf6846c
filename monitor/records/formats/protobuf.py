"""The Open Inference Protocol's `ModelInferRequest`, as Seldon Core v2 puts it on Kafka.

The wire format is read directly. That bounds the work that a record can cause, leaves tensors
uncopied, and spares users a generated schema that clashes with their own client's.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import MAX_AXES, Array, Content, check_size, malformed
from monitor.records.formats.inference import Tensor, read_request

MAX_FIELDS = 1 << 16

# Field numbers of the request, of an input, and of a parameter.
_ID, _PARAMETERS, _INPUTS, _OUTPUTS, _RAW_INPUTS = 3, 4, 5, 6, 7
_NAME, _DATATYPE, _SHAPE, _CONTENTS = 1, 2, 3, 5
_KEY, _VALUE, _INTEGER, _STRING = 1, 2, 2, 3

# Which list of an input's typed contents holds each type.
_LISTS = {"BOOL": 1, "INT64": 3, "UINT64": 5, "FP32": 6, "FP64": 7, "BYTES": 8} | {
    f"{kind}{bits}": number for kind, number in (("INT", 2), ("UINT", 4)) for bits in (8, 16, 32)
}
_VARINT = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")
_VARINT_BLOCK = 1 << 20

Fields = defaultdict[int, list[memoryview]]


def read_protobuf(data: bytes, settings: DecodeSettings) -> Content | None:
    """Return None for a response."""
    parser = _Parser()
    with malformed("protobuf request"):
        request = _parse_request(parser, memoryview(data))
        inputs = [parser.parse(entry) for entry in request[_INPUTS]]
        raws: Sequence[memoryview | None] = request[_RAW_INPUTS] or [None] * len(inputs)
        if not inputs or len(raws) != len(inputs):
            raise ValueError(f"it has {len(inputs)} inputs and {len(raws)} raw contents")
        tensors = [
            _tensor(parser, fields, raw, settings.max_decoded_size)
            for fields, raw in zip(inputs, raws, strict=True)
        ]
        typed = any(fields[_CONTENTS] for fields in inputs)
        if not typed and not request[_RAW_INPUTS] and _fit(tensors, request[_OUTPUTS]):
            return None
        parameters = dict(_parameter(parser, entry) for entry in request[_PARAMETERS])
        id = _text(request[_ID])
        return read_request(
            tensors, id, {"id": id, "parameters": parameters} | parameters, settings
        )


class _Parser:
    """Splits messages into fields, up to a total for the whole record."""

    def __init__(self) -> None:
        self._fields = 0

    def parse(self, message: memoryview) -> Fields:
        """Numbers stay encoded, so that a packed list and an unpacked one join to the same."""
        fields: Fields = defaultdict(list)
        end = 0
        while end < len(message):
            self._fields += 1
            if self._fields > MAX_FIELDS:
                raise BadRecord(Cause.OVERSIZED, f"the request has over {MAX_FIELDS:,} fields")
            tag, start = _varint(message, end)
            match tag & 7:
                case 0:
                    _, end = _varint(message, start)
                case 1 | 5 as kind:
                    end = start + (8 if kind == 1 else 4)
                case 2:
                    length, start = _varint(message, start)
                    end = start + length
                case _:
                    raise ValueError("unknown wire type")
            if end > len(message) or tag < 8:
                raise ValueError(
                    "a field runs past the end" if tag >= 8 else "a field is unnumbered"
                )
            fields[tag >> 3].append(message[start:end])
        return fields


def _parse_request(parser: _Parser, data: memoryview) -> Fields:
    """The Schema Registry's prefix is a zero, a schema's id and the message's index in it."""
    if data[0]:
        return parser.parse(data)
    # Seldon writes the index as one byte; Confluent's serializers, as a list of one.
    try:
        if (request := parser.parse(data[6:]))[_INPUTS]:
            return request
    except ValueError:
        if data[5] != 2:
            raise
    return parser.parse(data[7:])


def _fit(tensors: list[Tensor], contents: list[memoryview]) -> bool:
    """A response has its raw contents under the number where a request names its outputs."""
    pairs = zip(tensors, contents, strict=False)
    return len(tensors) == len(contents) and all(t.raw_size in (None, len(c)) for t, c in pairs)


def _tensor(parser: _Parser, fields: Fields, raw: memoryview | None, limit: int) -> Tensor:
    datatype, lengths = _text(fields[_DATATYPE]), b"".join(fields[_SHAPE])
    shape = _varints(lengths, 8 * MAX_AXES * 10).view(np.int64).tolist()
    values = partial(_typed_values, parser, fields[_CONTENTS], datatype, limit)
    return Tensor(_text(fields[_NAME]), datatype, shape, raw, values)


def _typed_values(parser: _Parser, contents: list[memoryview], datatype: str, limit: int) -> Any:
    parts = [part for each in contents for part in parser.parse(each)[_LISTS.get(datatype, 0)]]
    if datatype == "BYTES":
        return [bytes(part) for part in parts]
    packed = b"".join(parts)
    if datatype in ("FP32", "FP64"):
        return np.frombuffer(packed, "<f4" if datatype == "FP32" else "<f8")
    values = _varints(packed, 2 * limit)
    return values.view(np.int64) if datatype.startswith("INT") else values


def _parameter(parser: _Parser, entry: memoryview) -> tuple[str, str | int | None]:
    pair = parser.parse(entry)
    value = parser.parse(pair[_VALUE][-1] if pair[_VALUE] else entry[:0])
    number = _varint(value[_INTEGER][-1], 0)[0] if value[_INTEGER] else None
    return _text(pair[_KEY]), _text(value[_STRING]) or number


def _text(parts: list[memoryview]) -> str:
    return str(parts[-1], errors="backslashreplace") if parts else ""


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """A number of seven bits to the byte, low bits first, and where it ends."""
    match = _VARINT.match(data, start)
    if not match:
        raise ValueError("a number is cut short")
    return sum((byte & 127) << 7 * place for place, byte in enumerate(match[0])), match.end()


def _varints(packed: bytes, limit: int) -> Array:
    """Many such numbers, a block at a time to bound the working memory."""
    data = np.frombuffer(packed, np.uint8)
    count = int(np.count_nonzero(data < 128))
    check_size("a list of numbers", 8 * count, limit)
    values, done = np.empty(count, np.uint64), 0
    while len(data):
        ends = np.flatnonzero(data[:_VARINT_BLOCK] < 128) + 1
        lengths = np.diff(ends, prepend=0)
        if not len(ends) or lengths.max() > 10:
            raise ValueError("a number is cut short")
        starts = ends - lengths
        shifts = 7 * (np.arange(ends[-1]) - np.repeat(starts, lengths)).astype(np.uint64)
        bits = (data[: ends[-1]] & 127).astype(np.uint64) << shifts
        values[done : done + len(ends)] = np.bitwise_or.reduceat(bits, starts)
        data, done = data[ends[-1] :], done + len(ends)
    return values
