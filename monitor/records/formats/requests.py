"""Inference requests in JSON: the Open Inference Protocol, its binary extension, and V1."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.records.formats import images
from monitor.records.formats.content import Content, as_inputs, listing, malformed
from monitor.records.formats.documents import cast, from_base64, numbers, parse_json
from monitor.records.formats.inference import MAX_TENSORS, Tensor, read_request

MAX_BINARY_HEADER = 1 << 20

Document = dict[str, Any]

_IMAGE_KEYS = ("b64", "image", "image_bytes", "data", "body")


def is_request(document: Document) -> bool:
    inputs = document.get("inputs")
    return isinstance(inputs, list) and all(isinstance(entry, dict) for entry in inputs[:1])


def is_response(document: Document) -> bool:
    return "outputs" in document or "predictions" in document or list(document) == ["error"]


def split_binary(data: bytes, limit: int) -> tuple[Any, memoryview] | None:
    """Part the JSON from the tensors that follow it, if any do.

    The HTTP header that gives the JSON's length is seldom logged, so the JSON has to tell.
    """
    if data.find(b'"binary_data_size"', 0, MAX_BINARY_HEADER) < 0:
        return None
    head = data[:MAX_BINARY_HEADER].decode("latin-1")  # one character for each byte
    with malformed("JSON"):
        _, end = json.JSONDecoder().raw_decode(head, head.index("{"))
    return parse_json(data[:end], limit), memoryview(data)[end:]


def read_json_request(document: Document, binary: memoryview, settings: DecodeSettings) -> Content:
    entries = document["inputs"]
    if len(entries) > MAX_TENSORS:
        raise BadRecord(Cause.OVERSIZED, f"the request has over {MAX_TENSORS:,} inputs")
    with malformed("request"):
        sizes = [(entry.get("parameters") or {}).get("binary_data_size") for entry in entries]
        if any(size is not None and (type(size) is not int or size < 0) for size in sizes):
            raise ValueError("binary_data_size is not a size")
        declared = sum(filter(None, sizes))
        start = len(binary) - declared
        if start < 0 or bytes(binary[:start]).strip():
            raise ValueError(f"{declared:,} bytes should follow the JSON, not {len(binary):,}")
        tensors = []
        for entry, size in zip(entries, sizes, strict=True):
            tensors.append(_tensor(entry, None if size is None else binary[start : start + size]))
            start += size or 0
        fields = document | (document.get("parameters") or {})
    return read_request(tensors, _id(document), fields, settings)


def read_instances(document: Document, settings: DecodeSettings) -> Content:
    """V1 has no types, so numbers are float32, as the model server would make them."""
    instances = document["instances"]
    if not isinstance(instances, list):
        raise BadRecord(Cause.MALFORMED, "instances should be a list")
    values = [_input_of(instance, settings) for instance in instances]
    if values and isinstance(values[0], str):
        images.check_count(len(values))
        batch = images.read_images(map(from_base64, values), settings.max_decoded_size)
    else:
        batch = Batch(as_inputs(cast(numbers(values), np.dtype(np.float32))))
    parameters = document.get("parameters")
    fields = document | (parameters if isinstance(parameters, dict) else {})
    return Content(replace(batch, id=_id(document)), fields, is_request=True)


def _id(document: Document) -> str | None:
    return str(document["id"]) if isinstance(document.get("id"), str | int) else None


def _input_of(instance: Any, settings: DecodeSettings) -> Any:
    while isinstance(instance, dict):
        keys = (settings.input, *_IMAGE_KEYS, *(instance if len(instance) == 1 else ()))
        key = next((key for key in keys if key in instance), None)
        if key is None:
            raise BadRecord(
                Cause.MALFORMED,
                f"an instance holds {listing(instance)}; name its input in records.input, "
                "or its columns in records.features",
            )
        instance = instance[key]
    return instance


def _tensor(entry: Document, raw: memoryview | None) -> Tensor:
    for key in ("name", "datatype", "shape") + ("data",) * (raw is None):
        if key not in entry:
            raise ValueError(f"an input has no {key}")
    read = _strings if entry["datatype"] == "BYTES" else numbers
    values = partial(read, entry.get("data"))
    return Tensor(str(entry["name"]), str(entry["datatype"]), entry["shape"], raw, values)


def _strings(nested: Any) -> Iterator[bytes]:
    if isinstance(nested, list):
        for inner in nested:
            yield from _strings(inner)
    elif isinstance(nested, str):
        yield nested.encode()
    else:
        raise BadRecord(Cause.WRONG_TYPE, "BYTES data should be base64 text")
