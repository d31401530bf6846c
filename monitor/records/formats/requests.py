"""Inference requests in JSON: the Open Inference Protocol in its three forms, and V1."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import MASKS, Batch
from monitor.records.formats import strings
from monitor.records.formats.content import (
    Content,
    as_inputs,
    as_labels,
    check_sample_count,
    listing,
    malformed,
)
from monitor.records.formats.documents import cast, from_base64, leaves, numbers, parse_json
from monitor.records.formats.inference import MAX_TENSORS, Tensor, read_columns, read_request
from monitor.records.formats.joining import chosen_inputs, side_by_side
from monitor.records.keys import column_key
from monitor.records.label_values import class_index
from monitor.records.tables import reading, rows

MAX_BINARY_HEADER = 1 << 20

Document = dict[str, Any]

_IMAGE_KEYS = ("b64", "image", "image_bytes", "data", "body")


def is_request(document: Document) -> bool:
    inputs = document.get("inputs")
    if not isinstance(inputs, list):
        return False
    return all(isinstance(entry, dict) and not _is_bytes(entry) for entry in inputs[:1])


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
    if any(key in document for key in ("rawInputContents", "raw_input_contents")) or any(
        isinstance(entry, dict) and "contents" in entry for entry in entries
    ):
        return _read_grpc_request(document, settings)
    if entries and "datatype" not in entries[0] and "shape" not in entries[0]:
        return read_instances(document, entries, settings)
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


def read_instances(document: Document, instances: Any, settings: DecodeSettings) -> Content:
    """V1's rows, each of which is a sample or names its inputs."""
    if not isinstance(instances, list):
        raise BadRecord(Cause.MALFORMED, "instances should be a list")
    names = _names_in(instances[0], settings) if instances else []
    if not names:
        return _content(_samples(instances, settings, is_named=False), document)
    if not all(isinstance(each, dict) and each.keys() >= set(names) for each in instances):
        raise BadRecord(Cause.MALFORMED, f"not every instance holds {listing(names)}")
    columns = {name: [instance[name] for instance in instances] for name in names}
    return _content(_named(columns, settings), document)


def read_rows(document: Document, objects: Iterable[Any], settings: DecodeSettings) -> Content:
    """V1's rows, where they are those of a table. Their own id and segment come first."""
    table = reading.read_whole(rows.from_objects(objects, settings), settings)
    request = _content(table.batch, document)
    return replace(
        table, batch=request.batch, fields={**request.fields, **table.fields}, is_request=True
    )


def read_columnar(document: Document, columns: Document, settings: DecodeSettings) -> Content:
    """V1's other form, in which each name has the list of its samples."""
    given = rows.with_nested(columns, settings)
    lists = {name: v if isinstance(v, list) else [v] for name, v in given.items()}
    if not _is_table(lists, settings):
        is_text = "text" in lists and not settings.input
        chosen = ["text"] if is_text else chosen_inputs(lists, settings)
        request = _content(_named({name: lists[name] for name in chosen}, settings), document)
        return _labelled(request, lists.get(settings.labels or ""), settings)
    names = rows.columns_among(list(lists), settings)
    rows.check_none_wrapped(columns, names, settings, "the record")
    table = read_columns([list(leaves(lists[name])) if name else None for name in names], settings)
    # Each row has its own segment and id, so their columns are not the record's.
    used = {column_key(name.partition(".")[0]) for name in names if name}
    others = {k: v for k, v in document.items() if k not in names and column_key(k) not in used}
    request = _content(table.batch, others if document is columns else document)
    return replace(
        table, batch=request.batch, fields={**table.fields, **request.fields}, is_request=True
    )


def _is_table(lists: dict[str, list[Any]], settings: DecodeSettings) -> bool:
    """Whether these are columns of features, or of text without a mask."""
    rows.check_no_pair(lists, settings)
    first_row = {name: cells[0] if cells else None for name, cells in lists.items()}
    has_mask = not settings.features and not lists.keys().isdisjoint(MASKS)
    return rows.is_row(first_row, settings) and not has_mask


def _labelled(request: Content, given: list[Any] | None, settings: DecodeSettings) -> Content:
    if given is None:
        return request
    indexes = np.array([class_index(label, settings.class_names) for label in given])
    return replace(
        request, batch=replace(request.batch, labels=as_labels(indexes, len(request.batch)))
    )


def _content(batch: Batch, document: Document) -> Content:
    parameters = document.get("parameters")
    fields = document | (parameters if isinstance(parameters, dict) else {})
    return Content(replace(batch, id=_id(document)), fields, is_request=True)


def _names_in(instance: Any, settings: DecodeSettings) -> list[str]:
    """The inputs that an instance names. None if it is a sample itself."""
    if not isinstance(instance, dict) or _is_bytes(instance):
        return []
    if settings.input_names and instance.keys() >= set(settings.input_names):
        return chosen_inputs(instance, settings)
    if usual := next((key for key in (*_IMAGE_KEYS, *rows.TEXT_COLUMNS) if key in instance), None):
        return [usual, *(name for name in instance if name in MASKS)]
    if len(instance) > 1 and not any(isinstance(v, list | dict) for v in instance.values()):
        raise BadRecord(
            Cause.MALFORMED,
            f"an instance holds {listing(instance)}; name its input in records.input, "
            "or its columns in records.features",
        )
    return chosen_inputs(instance, settings.model_copy(update={"input": None}))


def _named(columns: dict[str, list[Any]], settings: DecodeSettings) -> Batch:
    if len(columns) > MAX_TENSORS:
        raise BadRecord(Cause.OVERSIZED, f"the request has over {MAX_TENSORS:,} inputs")
    inputs = {}
    for name, values in columns.items():
        if (
            name in ("image", "image_bytes")
            and values
            and isinstance(_plain(values[0]), str | bytes)
        ):
            inputs[name] = strings.read_encoded_images(_all_strings(values), settings)
        else:
            inputs[name] = _samples(
                values, settings, is_named=len(columns) > 1 or name == "input_ids"
            )
    return side_by_side(inputs)


def _samples(values: list[Any], settings: DecodeSettings, *, is_named: bool) -> Batch:
    """V1 has no types. Numbers are float32, as a server makes them, but named ones may be ids."""
    check_sample_count((len(values),))
    if values and isinstance(values[0], dict):
        values = [_plain(value) for value in values]
    if values and isinstance(_only(values[0]), str | bytes):
        return strings.read_strings(_all_strings(values), settings)
    if is_named and len({len(value) for value in values if isinstance(value, list)}) > 1:
        strings.check_count(len(values))  # tokens that were not padded
        return Batch(tuple(_typed(numbers([value]), is_named)[0] for value in values))
    return Batch(_typed(numbers(values), is_named))


def _typed(array: Any, keeps_integers: bool) -> Any:
    check_sample_count(array.shape)
    is_kept = keeps_integers and array.dtype.kind != "f"
    return as_inputs(array if is_kept else cast(array, np.dtype(np.float32)))


def _all_strings(values: list[Any]) -> list[str | bytes]:
    strings.check_count(len(values))
    found = [_only(_plain(value)) for value in values]
    if not all(isinstance(each, str | bytes) for each in found):
        raise BadRecord(Cause.WRONG_TYPE, "the instances should all be strings, or none")
    return found


def _only(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _is_bytes(value: Document) -> bool:
    return "b64" in value


def _plain(value: Any) -> Any:
    """A value without the objects that wrap it. `b64` is how V1 writes bytes."""
    while isinstance(value, dict):
        if _is_bytes(value):
            return from_base64(value["b64"])
        keys = (*_IMAGE_KEYS, *(value if len(value) == 1 else ()))
        if (key := next((key for key in keys if key in value), None)) is None:
            raise BadRecord(Cause.MALFORMED, f"an input holds {listing(value)}, not its value")
        value = value[key]
    return value


def _id(document: Document) -> str | None:
    return str(document["id"]) if isinstance(document.get("id"), str | int) else None


def _read_grpc_request(document: Document, settings: DecodeSettings) -> Content:
    """Protobuf's JSON form, which quotes 64-bit integers and has bytes in base64."""
    with malformed("request"):
        entries = document["inputs"]
        raws = document.get("rawInputContents") or document.get("raw_input_contents")
        tensors = [
            _grpc_tensor(entry, raw)
            for entry, raw in zip(entries, raws or [None] * len(entries), strict=True)
        ]
        parameters = {
            name: next(iter(value.values()), None)
            for name, value in (document.get("parameters") or {}).items()
        }
    fields = document | {"parameters": parameters} | parameters
    return read_request(tensors, _id(document), fields, settings)


def _grpc_tensor(entry: Document, raw: str | None) -> Tensor:
    shape = _unquoted(entry.get("shape", []))
    name, datatype = str(entry.get("name", "")), str(entry["datatype"])
    if raw is not None:
        return Tensor(name, datatype, shape, from_base64(raw))
    data: list[Any] = next(filter(None, entry["contents"].values()), [])
    if datatype == "BYTES":
        return Tensor(name, datatype, shape, values=partial(map, from_base64, list(data)))
    unquoted = int if "INT" in datatype else float
    data = [unquoted(value) if isinstance(value, str) else value for value in data]
    return Tensor(name, datatype, shape, values=partial(numbers, data))


def _tensor(entry: Document, raw: memoryview | None) -> Tensor:
    for key in ("name", "datatype", "shape") + ("data",) * (raw is None):
        if key not in entry:
            raise BadRecord(Cause.MALFORMED, f"an input of the request has no {key}")
    read = _strings if entry["datatype"] == "BYTES" else numbers
    values = partial(read, entry.get("data"))
    cells = partial(_cells, entry.get("data"))
    shape = _unquoted(entry["shape"])
    return Tensor(str(entry["name"]), str(entry["datatype"]), shape, raw, values, cells)


def _unquoted(shape: Any) -> Any:
    if not isinstance(shape, list):
        return shape
    return [int(each) if isinstance(each, str) and each.isdecimal() else each for each in shape]


def _cells(nested: Any) -> list[Any]:
    return list(leaves(nested))


def _strings(nested: Any) -> Iterator[bytes]:
    if isinstance(nested, list):
        for inner in nested:
            yield from _strings(inner)
    elif isinstance(nested, str):
        yield nested.encode()
    else:
        raise BadRecord(Cause.WRONG_TYPE, "BYTES data should be text, or base64 images")
