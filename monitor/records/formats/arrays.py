"""`.npy`, `.npz` and safetensors, read a few samples at a time.

Headers are read first, so nothing is allocated until a declared size has been checked.
"""

import io
import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, cast

import numpy as np
from numpy.lib import format as npy
from pydantic_core import from_json

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.records.formats import strings
from monitor.records.formats.content import (
    MAX_SAMPLES,
    Array,
    as_inputs,
    as_labels,
    bad_labels,
    brief,
    check_dtype,
    check_samples,
    checked_shape,
    from_bfloat16,
    malformed,
    most_samples,
)
from monitor.records.formats.joining import check_counts, chosen_inputs, side_by_side
from monitor.records.label_values import class_index
from monitor.records.tables.rows import Block, Table, block_rows, columns_among

MAX_HEADER_BYTES = 1 << 20
MAX_INPUTS = 64
MAX_INDEX_BYTES = 1 << 16

_ZIP_TAIL_BYTES = 22 + (1 << 16)  # the closing record and its comment
_SAFETENSORS_TYPES = {"BOOL": "?", "BF16": "<u2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind, sizes in {"F": (2, 4, 8), "I": (1, 2, 4, 8), "U": (1, 2, 4, 8)}.items()
    for size in sizes
}


@dataclass(frozen=True)
class StoredArray:
    """An array that is still in its file."""

    file: IO[bytes]
    offset: int
    size: int  # the bytes that the file has for it
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool = False
    bfloat16: bool = False

    def __post_init__(self) -> None:
        if not self.holds_strings:
            check_dtype(self.dtype)
        needed = math.prod(self.shape) * self.dtype.itemsize
        if needed < self.size and self._is_followed_by_another(needed):
            raise BadRecord(Cause.MALFORMED, "the .npy holds several arrays; save them as one")
        if needed != self.size:
            problem = f"the shape {self.shape} needs {needed:,} bytes, but there are {self.size:,}"
            raise BadRecord(Cause.MALFORMED, f"damaged or truncated array: {problem}")

    @property
    def holds_strings(self) -> bool:
        return self.dtype.kind in "US" and self.dtype.itemsize > 0

    @property
    def decoded_size(self) -> int:
        return self.size * (2 if self.bfloat16 else 1)

    def chunks(self, rows: int) -> Iterator[Array]:
        with malformed("array"):
            if self.fortran and rows < self.shape[0]:
                yield from self._strided_chunks(rows)
                return
            row_size = self.size // self.shape[0]
            for start in range(0, self.shape[0], rows):
                count = min(rows, self.shape[0] - start)
                self.file.seek(self.offset + start * row_size)
                flat = self._read(count * row_size).view(self.dtype)
                chunk = flat.reshape((count, *self.shape[1:]), order="F" if self.fortran else "C")
                yield from_bfloat16(chunk) if self.bfloat16 else chunk

    def _is_followed_by_another(self, size: int) -> bool:
        if isinstance(self.file, zipfile.ZipExtFile):
            return False
        self.file.seek(self.offset + size)
        return self.file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX

    def _read(self, size: int) -> Array:
        data = np.empty(size, np.uint8)
        if cast(io.BufferedIOBase, self.file).readinto(data.data) != size:
            raise ValueError("it ends too soon")
        return data

    def _strided_chunks(self, rows: int) -> Iterator[Array]:
        """A Fortran array scatters each sample over the whole file, which may be compressed."""
        with tempfile.TemporaryFile() as copy:
            self.file.seek(self.offset)
            shutil.copyfileobj(self.file, copy)
            copy.flush()
            whole = np.memmap(copy, self.dtype, "r", shape=self.shape, order="F")
            for start in range(0, self.shape[0], rows):
                yield np.array(whole[start : start + rows], order="C")


Contents = Mapping[str, Callable[[], StoredArray]]


@dataclass(frozen=True)
class StoredSamples:
    """The inputs of a file and, if it has them, their labels."""

    inputs: Mapping[str, StoredArray]
    labels: StoredArray | None = None
    columns: Sequence[str | None] = ()  # if `inputs` are a table's: which gives each cell of a row

    def __post_init__(self) -> None:
        for array in self.inputs.values():
            check_samples(array.shape)
        check_counts({name: array.shape[0] for name, array in self.inputs.items()})
        if self.labels and self.labels.shape[:1] != (len(self),):
            raise bad_labels(f"labels of shape {self.labels.shape} do not fit {len(self)} samples")

    def __len__(self) -> int:
        return next(iter(self.inputs.values())).shape[0]

    @property
    def decoded_size(self) -> int:
        return sum(array.decoded_size for array in (*self.inputs.values(), self.labels) if array)

    @property
    def most_samples(self) -> int:
        """How many samples like these one record may hold."""
        if self.columns:
            return MAX_SAMPLES
        arrays = self.inputs.values()
        return min(strings.MAX_TEXTS if x.holds_strings else most_samples(x.shape) for x in arrays)

    def chunks(self, rows: int) -> Iterator[tuple[dict[str, Array], Array | None]]:
        """The inputs and labels of so many samples at a time, unchecked."""
        labels = self.labels.chunks(rows) if self.labels else None
        for arrays in zip(*(array.chunks(rows) for array in self.inputs.values()), strict=True):
            yield dict(zip(self.inputs, arrays, strict=True)), next(labels) if labels else None

    def batches(self, rows: int, settings: DecodeSettings) -> Iterator[Batch]:
        for arrays, labels in self.chunks(rows):
            batch = side_by_side({name: _input(x, settings) for name, x in arrays.items()})
            if labels is not None and labels.dtype.kind in "US":
                names = _strings(labels)
                labels = np.array([class_index(name, settings.class_names) for name in names])
            yield replace(batch, labels=None if labels is None else as_labels(labels, len(batch)))

    def table(self, settings: DecodeSettings) -> Table:
        return Table(self._blocks(block_rows(settings)), "row")

    def _blocks(self, rows: int) -> Iterator[Block]:
        for number, (arrays, _) in enumerate(self.chunks(rows)):
            cells = {name: _cells(array) for name, array in arrays.items()}
            start, count = 1 + number * rows, len(next(iter(cells.values())))
            columns = [cells[name] if name else [None] * count for name in self.columns]
            yield Block(range(start, start + count), columns, {})


def _cells(array: Array) -> Any:
    if array.dtype.kind not in "US":
        return array.ravel()
    texts = _strings(array)
    return [t.decode(errors="surrogateescape") if isinstance(t, bytes) else t for t in texts]


def _input(array: Array, settings: DecodeSettings) -> Batch:
    if array.dtype.kind in "US":
        return strings.read_strings(_strings(array), settings)
    return Batch(as_inputs(array))


def _strings(array: Array) -> list[str | bytes]:
    if array.size != len(array):
        problem = f"strings of shape {array.shape}; give one for each sample"
        raise BadRecord(Cause.WRONG_SHAPE, problem)
    with malformed("text"):
        if array.dtype.kind == "S":
            return list(array.ravel().tolist())
        return [text.encode() for text in array.ravel().tolist()]  # refuses what is not Unicode


def open_npy(file: IO[bytes], size: int, settings: DecodeSettings) -> StoredSamples:
    return StoredSamples({"inputs": _npy_array(file, size)})


def open_npz(file: IO[bytes], size: int, settings: DecodeSettings) -> StoredSamples:
    with malformed(".npz"):
        _check_index(file, size)
        archive = zipfile.ZipFile(file)
        members = {member.filename: member for member in archive.infolist()}
        if any(name.endswith(".pkl") for name in members):
            raise BadRecord(Cause.PICKLED, "torch.save writes a pickle; use .npy or safetensors")
        if members and not any(name.endswith(".npy") for name in members):
            is_sheet = "xl/workbook.xml" in members or "content.xml" in members
            kind = "a spreadsheet; save it as CSV" if is_sheet else "a ZIP archive; unpack it"
            raise BadRecord(Cause.MALFORMED, f"this is {kind}")
        if {"format.npy", "shape.npy", "data.npy"} <= members.keys():
            raise BadRecord(Cause.WRONG_TYPE, "this is a sparse matrix; save its toarray()")
        contents = {
            name.removesuffix(".npy"): partial(_npz_array, archive, member)
            for name, member in members.items()
            if name.endswith(".npy")
        }
        return _choose(contents, settings)


def open_safetensors(file: IO[bytes], size: int, settings: DecodeSettings) -> StoredSamples:
    with malformed("safetensors"):
        return _choose(safetensors_contents(file, size), settings)


def safetensors_contents(file: IO[bytes], size: int) -> Contents:
    """The library reads whole files only, and has no bfloat16 for numpy."""
    length = int.from_bytes(file.read(8), "little")
    if length > MAX_HEADER_BYTES:
        raise BadRecord(Cause.OVERSIZED, "the safetensors header is over 1 MiB")
    header = from_json(file.read(length))
    header.pop("__metadata__", None)
    start = 8 + length
    if start + max((entry["data_offsets"][1] for entry in header.values()), default=0) != size:
        raise ValueError("its length is not what its header says")
    return {name: partial(_safetensors_array, file, start, e) for name, e in header.items()}


def _choose(contents: Contents, settings: DecodeSettings) -> StoredSamples:
    if table := _as_table(contents, settings):
        return table
    names = chosen_inputs(contents, settings)
    if len(names) > MAX_INPUTS:
        problem = f"{len(names):,} arrays; name the model's inputs in records.input"
        raise BadRecord(Cause.OVERSIZED, problem)
    inputs = {name: contents[name]() for name in names}
    if settings.labels is None or settings.labels not in contents.keys() - names:
        return StoredSamples(inputs)
    try:
        return StoredSamples(inputs, contents[settings.labels]())
    except BadRecord as error:
        if error.cause is Cause.WRONG_TYPE:
            raise bad_labels("the labels are not numbers") from None
        raise


def _as_table(contents: Contents, settings: DecodeSettings) -> StoredSamples | None:
    """An array for each feature, unless the file also has the model's own input."""
    if not settings.features or not contents.keys().isdisjoint(("inputs", *settings.input_names)):
        return None
    columns = columns_among(contents, settings)
    arrays = {name: contents[name]() for name in columns if name}
    if not any(columns[:-3]) or any(math.prod(x.shape[1:]) != 1 for x in arrays.values()):
        return None
    return StoredSamples(arrays, columns=columns)


def _npy_array(file: IO[bytes], size: int) -> StoredArray:
    with malformed(".npy"):
        major, _ = npy.read_magic(file)
        # numpy reads a header whole before it checks its length.
        if major > 1 and int.from_bytes(file.read(4), "little") > MAX_HEADER_BYTES:
            raise BadRecord(Cause.OVERSIZED, "the .npy header is over 1 MiB")
        file.seek(npy.MAGIC_LEN)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        try:
            shape, fortran, dtype = read_header(file)
        except MemoryError:  # how Python's parser reports deep nesting
            raise ValueError("its header is nested too deeply") from None
    offset = file.tell()
    return StoredArray(file, offset, size - offset, dtype, checked_shape(shape), fortran)


def _check_index(file: IO[bytes], size: int) -> None:
    """zipfile builds an object for every member at once. The closing record sizes their index."""
    file.seek(max(size - _ZIP_TAIL_BYTES, 0))
    _, found, closing = file.read().rpartition(b"PK\x05\x06")
    if found and int.from_bytes(closing[8:12], "little") > MAX_INDEX_BYTES:
        raise BadRecord(
            Cause.OVERSIZED, "the .npz holds too many arrays; if it is a ZIP, unpack it"
        )


def _npz_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredArray:
    # zipfile puts no bound on what its other methods expand to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadRecord(Cause.MALFORMED, "unsupported compression; use numpy.savez_compressed")
    return _npy_array(archive.open(member), member.file_size)


def _safetensors_array(file: IO[bytes], start: int, entry: Mapping[str, Any]) -> StoredArray:
    kind, (first, last) = entry["dtype"], entry["data_offsets"]
    if kind not in _SAFETENSORS_TYPES:
        raise BadRecord(Cause.WRONG_TYPE, f"unsupported data type {brief(kind)}")
    if not (type(first) is type(last) is int and first >= 0):
        raise ValueError("bad data_offsets")
    dtype, shape = np.dtype(_SAFETENSORS_TYPES[kind]), checked_shape(entry["shape"])
    return StoredArray(file, start + first, last - first, dtype, shape, bfloat16=kind == "BF16")
