"""Cutting a file that is too large for one record into several."""

import io
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord
from monitor.domain.records import ALWAYS_TAKEN
from monitor.records import probe_record
from monitor.records.formats.arrays import StoredSamples
from monitor.records.formats.content import check_size, oversized
from monitor.records.formats.recognition import Format, recognise
from monitor.records.tables import reading, rows
from monitor.records.tables.delimited import MAX_LINE, text_lines
from monitor.records.tables.parquet import ParquetTable
from monitor.records.unwrapping import ARRAY_FORMATS, Log, is_log

_CONTAINER_BYTES = 384  # ample for the headers of one array in an .npz
_PARQUET_CELL_BYTES = 16  # twice a number's, which leaves room for the file's own


def split(file: IO[bytes], limit: int, settings: DecodeSettings) -> Iterator[bytes]:
    size = os.fstat(file.fileno()).st_size
    head = file.read(limit)
    kind = recognise(head)
    file.seek(0)
    if size <= limit and not _outgrows_a_record(head, kind, settings):
        yield head
    elif kind in ARRAY_FORMATS:
        yield from _split_samples(ARRAY_FORMATS[kind](file, size, settings), limit, settings)
    elif kind is Format.PARQUET:
        yield from _split_parquet(ParquetTable(file, settings), limit, settings)
    elif kind in (Format.JSON, Format.TEXT) and rows.is_json_lines(head[:MAX_LINE], settings):
        yield from _split_rows("", text_lines(file), limit, reading.most_rows(settings))
    elif kind is Format.TEXT:
        table = rows.open_csv(file, settings)
        texts = (row.text for row in table.rows(with_empty=True))
        yield from _split_rows(table.header.text, texts, limit, reading.most_rows(settings))
    elif kind is Format.JSON and is_log(head):
        for line in iter(lambda: file.readline(limit + 1), b""):
            check_size("one line", len(line), limit)
            if line.strip():
                yield line
    else:
        raise oversized("the file", size, limit)


def _outgrows_a_record(data: bytes, kind: Format, settings: DecodeSettings) -> bool:
    """A file may be small, and still hold more than a record may decode to."""
    try:
        if kind in ARRAY_FORMATS:
            if kind is Format.SAFETENSORS and probe_record.is_probed(data):
                return False
            stored = ARRAY_FORMATS[kind](io.BytesIO(data), len(data), settings)
            is_large = stored.decoded_size > settings.max_decoded_size
            return is_large or len(stored) > _most_samples(stored)
        if kind is Format.PARQUET:
            table = ParquetTable(io.BytesIO(data), settings)
            is_large = table.decoded_size > settings.max_decoded_size
            return is_large or table.rows > reading.most_rows(settings)
    except BadRecord:
        return False  # the stream will record why
    if kind is Format.TEXT or rows.is_json_lines(data[:MAX_LINE], settings):
        return reading.count_lines(data) > reading.most_rows(settings)
    if kind is Format.JSON and is_log(data):
        return reading.count_lines(data) > Log.MOST or b'"uri"' in data
    return False


def _most_samples(stored: StoredSamples) -> int:
    are_images = any(len(array.shape) > 2 for array in stored.inputs.values())
    return ALWAYS_TAKEN if are_images else stored.most_samples


def _split_samples(stored: StoredSamples, limit: int, settings: DecodeSettings) -> Iterator[bytes]:
    """Values go unchecked, as they do in a file that is sent whole."""
    sample_size = stored.decoded_size // len(stored)
    headers = _CONTAINER_BYTES * (len(stored.inputs) + 1)
    check_size("one sample", sample_size + headers, limit)
    count = min((limit - headers) // sample_size, _most_samples(stored))
    for inputs, labels in stored.chunks(count):
        buffer = io.BytesIO()
        arrays: dict[str, Any] = inputs | ({} if labels is None else {str(settings.labels): labels})
        if len(arrays) > 1 or stored.columns:
            np.savez(buffer, **arrays)
        else:
            np.save(buffer, *arrays.values())
        yield buffer.getvalue()


def _split_parquet(table: ParquetTable, limit: int, settings: DecodeSettings) -> Iterator[bytes]:
    cells = _PARQUET_CELL_BYTES * (len(rows.wanted_columns(settings)) + 3)
    row_size = max(cells, 4 * table.decoded_size // max(table.rows, 1))
    for piece in table.pieces(max(min(limit // row_size, reading.most_rows(settings)), 1)):
        check_size("a part of the table", len(piece), limit)
        yield piece


def _split_rows(header: str, texts: Iterable[str], limit: int, most: int) -> Iterator[bytes]:
    start = header.encode(errors="surrogateescape")
    record, count = bytearray(start), 0
    for row in (text.encode(errors="surrogateescape") for text in texts):
        check_size("one row", len(start) + len(row), limit)
        if len(record) + len(row) > limit or count >= most:
            yield bytes(record)
            record, count = bytearray(start), 0
        record += row
        count += 1
    if record[len(start) :].strip():
        yield bytes(record)
