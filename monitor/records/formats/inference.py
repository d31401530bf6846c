"""What the encodings of the Open Inference Protocol share: named tensors of declared type."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.records.formats import strings
from monitor.records.formats.content import (
    Array,
    Content,
    as_inputs,
    as_labels,
    brief,
    check_sample_count,
    check_samples,
    check_size,
    checked_shape,
    from_bfloat16,
)
from monitor.records.formats.documents import cast
from monitor.records.formats.joining import chosen_inputs, side_by_side
from monitor.records.label_values import class_index
from monitor.records.tables import reading, rows

MAX_TENSORS = 4096

_TYPES = {"BOOL": "?", "BF16": "<u2", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{name[0].lower()}{size}"
    for name in ("INT", "UINT")
    for size in (1, 2, 4, 8)
}

Raw = bytes | memoryview


@dataclass(frozen=True)
class Tensor:
    """An input of a request, unread. Its data is either `raw`, or listed by `values`."""

    name: str
    datatype: str
    shape: Sequence[int]
    raw: Raw | None = None
    values: Callable[[], Any] = list  # an array of numbers or, for BYTES, its elements
    cells: Callable[[], list[Any]] | None = None  # JSON's values, which may be null

    @property
    def raw_size(self) -> int | None:
        """The bytes that its shape calls for, where its type fixes them."""
        if self.datatype not in _TYPES:
            return None
        return math.prod(checked_shape(self.shape)) * np.dtype(_TYPES[self.datatype]).itemsize

    def array(self, limit: int) -> Array:
        if (size := self.raw_size) is None:
            raise BadRecord(Cause.WRONG_TYPE, f"unsupported data type {brief(self.datatype)}")
        shape, dtype = tuple(self.shape), np.dtype(_TYPES[self.datatype])
        check_samples(shape)
        check_sample_count(shape)
        if self.raw is not None:
            self._check_count(len(self.raw), size, "bytes")
            array = np.frombuffer(self.raw, dtype).reshape(shape)
            return from_bfloat16(array) if self.datatype == "BF16" else array
        check_size(f"a tensor of shape {shape}", size, limit)
        values = self.values()
        self._check_count(values.size, math.prod(shape), "values")
        if values.ndim == len(shape) and values.shape != shape:
            problem = f"{brief(self.name)} has the shape {shape}, but data of {values.shape}"
            raise BadRecord(Cause.WRONG_SHAPE, problem)
        return cast(values, np.dtype("f4") if self.datatype == "BF16" else dtype).reshape(shape)

    def elements(self, most: int = strings.MAX_TEXTS) -> list[bytes]:
        count = math.prod(checked_shape(self.shape))
        if count > most:
            raise BadRecord(Cause.OVERSIZED, f"{count:,} strings; a record may hold {most:,}")
        given = self.values() if self.raw is None else _split(self.raw)
        elements = list(islice(given, count + 1))
        self._check_count(len(elements), count, "elements")
        return elements

    def column(self, limit: int) -> Any:
        """Its values as the cells of a table."""
        if self.raw is None and self.cells:
            cells = self.cells()
            self._check_count(len(cells), math.prod(checked_shape(self.shape)), "values")
            return cells
        if self.datatype == "BYTES":
            return [
                each.decode(errors="surrogateescape") for each in self.elements(reading.MAX_ROWS)
            ]
        return self.array(limit).ravel()

    def _check_count(self, found: int, needed: int, unit: str) -> None:
        if found != needed:
            raise BadRecord(
                Cause.WRONG_SHAPE,
                f"{brief(self.name)} has the shape {tuple(self.shape)}, "
                f"which needs {needed:,} {unit}, but there are {found:,}",
            )


def read_request(
    tensors: Sequence[Tensor], id: str | None, fields: Mapping[str, Any], settings: DecodeSettings
) -> Content:
    named, limit = {tensor.name: tensor for tensor in tensors}, settings.max_decoded_size
    if not tensors:
        raise BadRecord(Cause.EMPTY, "the request has no inputs")
    if len(named) < len(tensors):
        raise BadRecord(Cause.MALFORMED, "two of the request's inputs have the same name")
    if _is_table(named, settings):
        names = rows.columns_among(list(named), settings)
        table = read_columns(
            [named[name].column(limit) if name else None for name in names], settings
        )
        batch, fields = replace(table.batch, id=id or None), {**table.fields, **fields}
        return replace(table, batch=batch, fields=fields, is_request=True)
    chosen = chosen_inputs(named, settings)
    inputs, size = {}, 0
    for name in chosen:
        inputs[name] = _input(named[name], settings)
        check_size("the decoded record", size := size + inputs[name].nbytes, limit)
    batch, labels = side_by_side(inputs), None
    if settings.labels in named and settings.labels not in chosen:
        labels = as_labels(_labels(named[settings.labels], settings), len(batch))
    return Content(replace(batch, labels=labels, id=id or None), fields, is_request=True)


def read_columns(columns: Sequence[Any], settings: DecodeSettings) -> Content:
    """A data frame that is sent column by column. Its segment and id may be given once."""
    count = max(len(column) for column in columns if column is not None)
    reading.check_rows(count, settings)
    names = [list(c) * count if c is not None and len(c) == 1 else c for c in columns[-2:]]
    columns = [*columns[:-2], *names]
    if any(column is not None and len(column) != count for column in columns):
        raise BadRecord(Cause.WRONG_SHAPE, "the features' tensors differ in length")
    lists = (column for column in columns if isinstance(column, list))
    if any(isinstance(cell, dict) for column in lists for cell in column):
        raise BadRecord(Cause.WRONG_TYPE, "a column holds objects, not single values")
    return reading.read_whole(rows.from_columns(columns, settings), settings)


def _is_table(named: Mapping[str, Tensor], settings: DecodeSettings) -> bool:
    """Whether it has a tensor for each feature, or text beside one that gives segments or ids."""
    if settings.features:
        return rows.is_row(named, settings) and not _is_one_array(named, settings)
    texts = {name: "" for name, tensor in named.items() if tensor.datatype == "BYTES"}
    has_names = not named.keys().isdisjoint(rows.other_columns(settings)[1:])
    return has_names and rows.is_row(texts, settings)


def _is_one_array(named: Mapping[str, Tensor], settings: DecodeSettings) -> bool:
    """A request for the model itself may have an input that is named like a feature."""
    found = rows.columns_among(list(named), settings)[: len(settings.features)]
    shapes = (checked_shape(named[name].shape) for name in found if name)
    is_wide = any(math.prod(shape[1:]) > 1 for shape in shapes)
    return not all(found) and (is_wide or not named.keys().isdisjoint(("inputs", settings.input)))


def _input(tensor: Tensor, settings: DecodeSettings) -> Batch:
    if tensor.datatype == "BYTES":
        if sum(length > 1 for length in checked_shape(tensor.shape)) > 1:
            problem = f"{brief(tensor.name)} has several strings for each sample"
            raise BadRecord(Cause.WRONG_SHAPE, f"{problem}; send a tensor for each")
        return strings.read_strings(tensor.elements(), settings)
    return Batch(as_inputs(tensor.array(settings.max_decoded_size)))


def _labels(tensor: Tensor, settings: DecodeSettings) -> Array:
    if tensor.datatype != "BYTES":
        return tensor.array(settings.max_decoded_size)
    names = tensor.elements(reading.MAX_ROWS)
    return np.array([class_index(name, settings.class_names) for name in names])


def _split(raw: Raw) -> Iterator[bytes]:
    """Each element is a 32-bit length, then that many bytes."""
    end = 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise BadRecord(Cause.MALFORMED, "a BYTES element is truncated")
        yield bytes(raw[start:end])
