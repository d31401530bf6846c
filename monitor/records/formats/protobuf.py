"""The Open Inference Protocol's `ModelInferRequest`, as Seldon Core v2 puts it on Kafka.

Nested messages are declared as bytes and parsed one level at a time, so that each level is counted
before it takes memory. The schema has a pool of its own, so it cannot clash with a user's client.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import Content, check_size, malformed
from monitor.records.formats.inference import Tensor, read_request

MAX_FIELDS = 1 << 16


def _message(**fields: tuple[int, str]) -> Any:
    """A message class with these fields, each a number and a type. `[]` marks a list."""
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto")
    message, kinds = file.message_type.add(name="Part"), descriptor_pb2.FieldDescriptorProto
    for name, (number, kind) in fields.items():
        label = kinds.LABEL_REPEATED if kind.endswith("[]") else kinds.LABEL_OPTIONAL
        scalar = kinds.Type.Value(f"TYPE_{kind.removesuffix('[]').upper()}")
        message.field.add(name=name, number=number, type=scalar, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Part"))


_Request = _message(
    id=(3, "bytes"),
    parameters=(4, "bytes[]"),
    inputs=(5, "bytes[]"),
    outputs=(6, "bytes[]"),
    raw_inputs=(7, "bytes[]"),
)
_Input = _message(
    name=(1, "bytes"), datatype=(2, "bytes"), shape=(3, "int64[]"), contents=(5, "bytes")
)
_Entry = _message(key=(1, "bytes"), value=(2, "bytes"))
_Parameter = _message(integer=(2, "int64"), text=(3, "bytes"))
# The one list of an input's typed contents that holds each type, and the type to read it as.
_CONTENTS = {
    datatype: (_message(values=(number, f"{kind}[]")), dtype)
    for datatypes, number, kind, dtype in (
        ("BOOL", 1, "bool", "?"),
        ("INT8 INT16 INT32", 2, "int32", "i4"),
        ("INT64", 3, "int64", "i8"),
        ("UINT8 UINT16 UINT32", 4, "uint32", "u4"),
        ("UINT64", 5, "uint64", "u8"),
        ("FP32", 6, "float", "f4"),
        ("FP64", 7, "double", "f8"),
        ("BYTES", 8, "bytes", None),
    )
    for datatype in datatypes.split()
}


def read_protobuf(data: bytes, settings: DecodeSettings) -> Content | None:
    """Return None for a response."""
    with malformed("protobuf request"):
        request = _request_in(data)
        lists = request.parameters, request.inputs, request.outputs, request.raw_inputs
        if sum(map(len, lists)) > MAX_FIELDS:
            raise BadRecord(Cause.OVERSIZED, f"the request has over {MAX_FIELDS:,} fields")
        inputs = [_Input.FromString(entry) for entry in request.inputs]
        raws: Sequence[bytes | None] = request.raw_inputs or [None] * len(inputs)
        if len(raws) != len(inputs):
            raise ValueError(f"it has {len(inputs)} inputs and {len(raws)} raw contents")
        tensors = [
            _tensor(entry, raw, settings.max_decoded_size)
            for entry, raw in zip(inputs, raws, strict=True)
        ]
        typed = any(entry.HasField("contents") for entry in inputs)
        if not typed and not request.raw_inputs and _fit(tensors, request.outputs):
            return None
        parameters, id = dict(map(_parameter, request.parameters)), _text(request.id)
        return read_request(
            tensors, id, {"id": id, "parameters": parameters} | parameters, settings
        )


def _request_in(data: bytes) -> Any:
    """Protobuf has no signature, so a message of another kind cannot be told from a torn one."""
    with suppress(DecodeError, IndexError):
        if (request := _parse_request(memoryview(data))).inputs:
            return request
    raise BadRecord(
        Cause.MALFORMED,
        "the bytes are of no known format, nor a whole ModelInferRequest; "
        "Avro and other protobuf messages are not read",
    )


def _parse_request(data: memoryview) -> Any:
    """The Schema Registry's prefix is a zero, a schema's id and the message's index in it."""
    if data[0]:
        return _Request.FromString(data)
    # Seldon writes the index as one byte; Confluent's serializers, as a list of one.
    try:
        if (request := _Request.FromString(data[6:])).inputs:
            return request
    except DecodeError:
        if data[5] != 2:
            raise
    return _Request.FromString(data[7:])


def _fit(tensors: list[Tensor], contents: Sequence[bytes]) -> bool:
    """A response has its raw contents under the number where a request names its outputs."""
    pairs = zip(tensors, contents, strict=False)
    return len(tensors) == len(contents) and all(t.raw_size in (None, len(c)) for t, c in pairs)


def _tensor(entry: Any, raw: bytes | None, limit: int) -> Tensor:
    datatype = _text(entry.datatype)
    values = partial(_typed_values, entry.contents, datatype, limit)
    return Tensor(_text(entry.name), datatype, entry.shape, raw, values)


def _typed_values(contents: bytes, datatype: str, limit: int) -> Any:
    if datatype not in _CONTENTS:
        raise BadRecord(Cause.WRONG_TYPE, f"{datatype} data must be sent as raw contents")
    message, dtype = _CONTENTS[datatype]
    if "INT" in datatype:  # one byte can hold a number that takes eight once parsed
        count = np.count_nonzero(np.frombuffer(contents, np.uint8) < 128)
        check_size("a list of numbers", 8 * int(count), 2 * limit)
    values = message.FromString(contents).values
    return np.fromiter(values, dtype, len(values)) if dtype else values


def _parameter(data: bytes) -> tuple[str, str | int | None]:
    entry = _Entry.FromString(data)
    value = _Parameter.FromString(entry.value)
    number = value.integer if value.HasField("integer") else None
    return _text(entry.key), _text(value.text) or number


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
