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
from monitor.records.formats import images
from monitor.records.formats.content import (
    Array,
    Content,
    as_inputs,
    as_labels,
    bad_labels,
    brief,
    check_samples,
    check_size,
    checked_shape,
    from_bfloat16,
    listing,
)
from monitor.records.formats.documents import cast, from_base64
from monitor.records.formats.features import scaled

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

    def elements(self) -> list[bytes]:
        count = math.prod(checked_shape(self.shape))
        images.check_count(count)
        given = self.values() if self.raw is None else _split(self.raw)
        elements = list(islice(given, images.MAX_IMAGES + 1))
        self._check_count(len(elements), count, "elements")
        return elements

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
    if settings.features and named.keys() >= set(settings.feature_names):
        batch = Batch(_columns([named[name] for name in settings.feature_names], settings))
    elif (tensor := _choose(named, settings)).datatype == "BYTES":
        encoded = (e if images.is_image(e) else _unwrapped(e) for e in tensor.elements())
        batch = images.read_images(encoded, limit)
    else:
        batch = Batch(as_inputs(tensor.array(limit)))
    labels = None
    if settings.labels in named and len(named) > 1:
        if named[settings.labels].datatype == "BYTES":
            raise bad_labels("the labels are not numbers")
        labels = as_labels(named[settings.labels].array(limit), len(batch))
    return Content(replace(batch, labels=labels, id=id or None), fields, is_request=True)


def _choose(named: Mapping[str, Tensor], settings: DecodeSettings) -> Tensor:
    names = [name for name in named if name != settings.labels] or list(named)
    wanted = settings.input or (names[0] if len(names) == 1 else "inputs")
    if wanted not in named:
        problem = f"the request's inputs are {listing(named)}; name one of them in records.input"
        raise BadRecord(Cause.MALFORMED, problem)
    return named[wanted]


def _columns(tensors: Sequence[Tensor], settings: DecodeSettings) -> Array:
    """A data frame is sent as one tensor for each column."""
    columns = [tensor.array(settings.max_decoded_size).ravel() for tensor in tensors]
    if len({len(column) for column in columns}) > 1:
        raise BadRecord(Cause.WRONG_SHAPE, "the features' tensors differ in length")
    check_size("the table", 8 * len(columns) * len(columns[0]), settings.max_decoded_size)
    values = np.stack(columns, axis=1, dtype=np.float64)
    return scaled(values, settings.features, lambda row: f"row {row + 1}")


def _unwrapped(element: bytes) -> bytes:
    try:
        return from_base64(element.decode("latin-1"))
    except BadRecord:
        return element


def _split(raw: Raw) -> Iterator[bytes]:
    """Each element is a 32-bit length, then that many bytes."""
    end = 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise BadRecord(Cause.MALFORMED, "a BYTES element is truncated")
        yield bytes(raw[start:end])
