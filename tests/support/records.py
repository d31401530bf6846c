"""Records in each format, made as their usual producers make them."""

import io
from datetime import UTC, datetime

import numpy as np
import pytest

from monitor.config.decoding import DecodeSettings
from monitor.domain.errors import BadRecord
from monitor.domain.records import FileKey, Position, Record
from monitor.stream.decoder import Decoder


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(*, compressed=False, **arrays):
    buffer = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(buffer, **arrays)
    return buffer.getvalue()


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def decode(value, *, headers=None, key=None, path=None, settled=True, **settings):
    """Decode `value` as a Kafka record or, given a `path`, as a file."""
    position = Position(0, 0, FileKey(path, len(value), 0) if path else None)
    record = Record(position, datetime.now(UTC), value, key, headers or {}, settled)
    return Decoder(DecodeSettings(**settings)).decode(record)


def rejection(value, **arguments):
    with pytest.raises(BadRecord) as raised:
        decode(value, **arguments)
    return raised.value
