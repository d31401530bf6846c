"""Records in each format, made as their usual producers make them."""

import base64
import io
import json
import tracemalloc
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord
from monitor.domain.records import FileKey, Position, Record
from monitor.records.decoder import Decoder


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(*, compressed=False, **arrays):
    buffer = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(buffer, **arrays)
    return buffer.getvalue()


def as_json(*documents):
    """A line for each."""
    return "\n".join(map(json.dumps, documents)).encode()


def parquet(columns, **options):
    import pyarrow.parquet  # slow to import

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer, **options)
    return buffer.getvalue()


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def pixels_of(data_url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))))


def decode(value, *, headers=None, key=None, path=None, settled=True, **settings):
    """Decode `value` as a Kafka record or, given a `path`, as a file."""
    position = Position(0, 0, FileKey(path, len(value), 0) if path else None)
    record = Record(position, datetime.now(UTC), value, key, headers or {}, settled)
    return Decoder(DecodeSettings(**settings)).decode(record)


def rejection(value, **arguments):
    with pytest.raises(BadRecord) as raised:
        decode(value, **arguments)
    return raised.value


def fault(value, **arguments):
    """Why a record was refused or, if only some of its rows were, why the first of them was."""
    try:
        return decode(value, **arguments).bad_rows.first
    except BadRecord as error:
        return error


def outcome(value, **arguments):
    """Decode bytes that may be damaged: any exception but `BadRecord` fails the test."""
    try:
        batch = decode(value, **arguments)
    except BadRecord as error:
        assert str(error).isprintable()  # noqa: PT017
        return error
    for array in () if batch is None else batch.arrays:
        if array.dtype == object:
            assert all(isinstance(text, str) for text in array)
        else:
            assert np.isfinite(array).all()
    return batch


@st.composite
def damaged(draw, value):
    """`value` with a few bytes overwritten, inserted or removed."""
    data = bytearray(value)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        pieces = st.binary(max_size=4) | st.sampled_from([b"-", b"9" * 20, b"[", b'"', b"\xff" * 4])
        data[start : start + draw(st.integers(0, 4))] = draw(pieces)
    return bytes(data)


@contextmanager
def memory_under(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
