"""Publishing records to a stream's source."""

import os
import secrets
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePath
from typing import Protocol

from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import DirectorySourceSettings, SourceSettings
from monitor.domain.errors import Unavailable, UsageError
from monitor.records.formats.content import check_size
from monitor.records.naming import ID_MARK, as_path_part, check_sendable
from monitor.sources.directory.deadline import in_time
from monitor.sources.directory.folder import is_litter

MAX_NAME_BYTES = 255


class Sender(Protocol):
    def send(
        self, value: bytes, *, name: str, segment: str | None = None, id: str | None = None
    ) -> None:
        """`name` is that of the file the bytes came from. Raises `UsageError` or `Unavailable`."""

    def flush(self) -> None:
        """Wait until the source holds everything sent, or raise."""

    def close(self) -> None:
        """Let go of the source. Only `flush` promises delivery."""


def open_sender(settings: SourceSettings, decoding: DecodeSettings) -> Sender:
    if isinstance(settings, DirectorySourceSettings):
        return DirectorySender(settings.path, decoding)
    from monitor.sources.kafka.sender import KafkaSender

    return KafkaSender(settings, decoding)


class DirectorySender:
    """Files appear whole, under new names, and sort in the order sent by mtime and by name."""

    def __init__(self, root: Path, decoding: DecodeSettings) -> None:
        self._root = root
        self._decoding = decoding
        self._last_us = 0

    def send(
        self, value: bytes, *, name: str, segment: str | None = None, id: str | None = None
    ) -> None:
        check_size(name, len(value), self._decoding.max_size)
        check_sendable(segment, id, self._decoding)
        self._last_us = max(time.time_ns() // 1000, self._last_us + 1)
        path = self._root / _folder_name(segment) / _file_name(self._last_us, name, id)
        if max(len(os.fsencode(part)) for part in path.parts) > MAX_NAME_BYTES:
            raise UsageError("the segment or the id is too long for a file's name; shorten it")
        try:
            in_time(self._root, partial(_write, path, value, 1000 * self._last_us))
        except OSError as error:
            raise Unavailable(f"cannot write to {path.parent}: {error.strerror}") from None

    def flush(self) -> None:
        """Each file is in place when `send` returns."""

    def close(self) -> None:
        """No file stays open between calls."""


def _folder_name(segment: str | None) -> str:
    folder = as_path_part(segment or "")
    return (
        "".join(f"%{byte:02X}" for byte in os.fsencode(segment or ""))
        if is_litter(folder)
        else folder
    )


def _file_name(microseconds: int, original: str, id: str | None) -> str:
    seconds, fraction = divmod(microseconds, 1_000_000)
    stamp = f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S}.{fraction:06}"
    path = PurePath(original)
    label = ID_MARK + as_path_part(id) if id else "-" + as_path_part(path.stem[:40])
    suffix = path.suffix if path.suffix[1:].isalnum() and not is_litter("x" + path.suffix) else ""
    return f"{stamp}-{secrets.token_hex(4)}{label}{suffix[:16] or '.bin'}"


def _write(path: Path, value: bytes, mtime_ns: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{secrets.token_hex(8)}")
    try:
        hidden.write_bytes(value)
        os.utime(hidden, ns=(mtime_ns, mtime_ns))
        hidden.rename(path)
    finally:
        hidden.unlink(missing_ok=True)
