"""Column types that behave the same on SQLite and PostgreSQL."""

import io
import json
import zlib
from datetime import UTC, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic import TypeAdapter

from monitor.domain.moments import Tally
from monitor.domain.records import FileKey, Position, Span
from monitor.drift import packing

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # only INTEGER auto-increments there


class Time(sa.TypeDecorator[datetime]):
    """An instant in UTC. SQLite would drop the offset without converting."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Text(sa.TypeDecorator[str]):
    """Any string. NULs and lone surrogates, which databases refuse, are stored as escapes."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and escaped(value)


def escaped(text: str) -> str:
    if text.isprintable():
        return str(text)  # of an enum too
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


class Structured(sa.TypeDecorator[Any]):
    """A dataclass, or a tuple of them, as JSON."""

    impl = sa.JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._adapter = TypeAdapter(kind)

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        return self._adapter.dump_python(value, mode="json")

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return self._adapter.validate_python(value)


class PackedTally(sa.TypeDecorator[Tally]):
    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Tally | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else packing.pack(value)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Tally | None:
        return None if value is None else packing.unpack(value)


class Array(sa.TypeDecorator[NDArray[Any]]):
    """An array as `.npy`."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: NDArray[Any] | None, dialect: sa.Dialect) -> bytes:
        file = io.BytesIO()
        np.save(file, np.asarray(value), allow_pickle=False)
        return file.getvalue()

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> NDArray[Any] | None:
        return None if value is None else np.load(io.BytesIO(value), allow_pickle=False)


class Spans(sa.TypeDecorator[tuple[Span, ...]]):
    """Deflated JSON: `[partition, offset, start, stop]` and, for a file, path, size and mtime.

    The number of the source comes last, unless it is 0.
    """

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: tuple[Span, ...] | None, dialect: sa.Dialect) -> bytes:
        rows = [
            [s.position.partition, s.position.offset, s.start, s.stop, *(s.position.file or ())]
            + ([s.position.source] if s.position.source else [])
            for s in value or ()
        ]
        return zlib.compress(json.dumps(rows).encode())

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> tuple[Span, ...]:
        rows = json.loads(zlib.decompress(value)) if value else []
        return tuple(_span(*row) for row in rows)


def _span(partition: int, offset: int, start: int, stop: int, *rest: Any) -> Span:
    file, source = (FileKey(*rest[:3]), rest[3:]) if len(rest) >= 3 else (None, rest)
    return Span(Position(partition, offset, file, *source), start, stop)
