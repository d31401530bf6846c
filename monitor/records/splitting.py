"""Cutting a file that is too large for one record into several."""

import io
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord
from monitor.records.decoder import ARRAY_FORMATS
from monitor.records.formats import tables
from monitor.records.formats.arrays import StoredSamples
from monitor.records.formats.content import check_size, oversized
from monitor.records.formats.delimited import MAX_LINE, text_lines
from monitor.records.formats.recognition import HEAD_BYTES, Format, recognise

_CONTAINER_BYTES = 768  # ample for the headers of an .npz of two arrays


def split(file: IO[bytes], limit: int, settings: DecodeSettings) -> Iterator[bytes]:
    size = os.fstat(file.fileno()).st_size
    head = file.read(MAX_LINE)
    kind = recognise(head[:HEAD_BYTES])
    file.seek(0)
    if size <= limit:
        data = file.read(size)
        if not _outgrows_a_record(data, kind, settings):
            yield data
            return
        file.seek(0)
    if kind in ARRAY_FORMATS:
        yield from _split_samples(ARRAY_FORMATS[kind](file, size, settings), limit, settings)
    elif kind is Format.TEXT and settings.features:
        table = tables.open_csv(file, settings)
        yield from _split_rows(table.header.text, (row.text for row in table.rows()), limit)
    elif kind is Format.JSON and tables.is_json_lines(head, settings):
        yield from _split_rows("", text_lines(file), limit)
    else:
        raise oversized("the file", size, limit)


def _outgrows_a_record(data: bytes, kind: Format, settings: DecodeSettings) -> bool:
    """A file may be small, and still hold more than a record may decode to."""
    if kind is not Format.NPZ:
        is_table = kind is Format.TEXT or tables.is_json_lines(data[:MAX_LINE], settings)
        return bool(settings.features) and is_table and tables.count_lines(data) > tables.MAX_ROWS
    try:
        stored = ARRAY_FORMATS[kind](io.BytesIO(data), len(data), settings)
    except BadRecord:
        return False  # the stream will record why
    return stored.decoded_size > settings.max_decoded_size


def _split_samples(stored: StoredSamples, limit: int, settings: DecodeSettings) -> Iterator[bytes]:
    """Values go unchecked, as they do in a file that is sent whole."""
    sample_size = stored.decoded_size // len(stored)
    check_size("one sample", sample_size + _CONTAINER_BYTES, limit)
    rows = (limit - _CONTAINER_BYTES) // sample_size
    labels = stored.labels.chunks(rows) if stored.labels else None
    for inputs in stored.inputs.chunks(rows):
        buffer = io.BytesIO()
        if labels:
            arrays: dict[str, Any] = {"inputs": inputs, str(settings.labels): next(labels)}
            np.savez(buffer, **arrays)
        else:
            np.save(buffer, inputs)
        yield buffer.getvalue()


def _split_rows(header: str, rows: Iterable[str], limit: int) -> Iterator[bytes]:
    start = header.encode(errors="surrogateescape")
    record, count = bytearray(start), 0
    for row in (text.encode(errors="surrogateescape") for text in rows):
        check_size("one row", len(start) + len(row), limit)
        if len(record) + len(row) > limit or count >= tables.MAX_ROWS:
            yield bytes(record)
            record, count = bytearray(start), 0
        record += row
        count += 1
    if record[len(start) :].strip():
        yield bytes(record)
