"""Publishing swaps to a file, which readers see whole or not at all."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import structlog

from monitor.domain.decisions import Activation
from monitor.domain.errors import Unavailable
from monitor.outbound.deadline import DeadlineCaller
from monitor.serving.published import (
    MAX_BYTES,
    MAX_WHOLE_BYTES,
    decode_head,
    decode_swap,
    encode_swap,
)

log = structlog.get_logger()

Result = TypeVar("Result")

TIMEOUT = timedelta(seconds=10)


class FilePublisher:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._caller = DeadlineCaller(str(path), TIMEOUT)

    def publish(self, activation: Activation) -> None:
        self._on_disk(lambda: self._write(activation))

    def published(self, stream: str) -> Activation | None:
        swap = self._on_disk(lambda: read_swap(self._path))
        return swap if swap is not None and swap.stream == stream else None

    def close(self) -> None:
        pass

    def _on_disk(self, action: Callable[[], Result]) -> Result:
        """The file is often on a network mount, which can hang."""
        try:
            return self._caller.call(action)
        except BlockingIOError:
            raise Unavailable(f"{self._path}: another replica is writing it") from None
        except FileExistsError:
            raise Unavailable(f"{self._path}: {self._path.parent} is not a folder") from None
        except OSError as error:
            raise Unavailable(f"{self._path}: {error.strerror}") from None

    def _write(self, activation: Activation) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._locked():
            if not self._may_replace(activation):
                return
            head, whole = encode_swap(activation)
            if whole:  # first, since the head sends readers there
                self._replace(whole_path(self._path), whole)
            self._replace(self._path, head)
            if not whole:
                whole_path(self._path).unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep a replica that has just lost the lease from writing between our read and write."""
        with self._beside("lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    def _may_replace(self, activation: Activation) -> bool:
        present = decode_head(read_head(self._path) or b"")
        if present is None:
            return True
        if present.stream != activation.stream:
            raise Unavailable(
                f"{self._path}: belongs to stream {present.stream}; give each stream its own file"
            )
        if present.generation > activation.generation:
            log.warning(
                "the file holds a later swap and stays; delete it if the database is new",
                path=str(self._path),
                holds=present.generation,
                generation=activation.generation,
            )
            return False
        return present.generation < activation.generation or read_swap(self._path) != activation

    def _replace(self, path: Path, data: bytes) -> None:
        draft = self._beside("new")
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        # The new name survives a power cut only once its folder is on disk too.
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _beside(self, suffix: str) -> Path:
        return self._path.with_name(f".{self._path.name}.{suffix}")


def whole_path(path: Path) -> Path:
    """Where a swap lies that is too large for the published file."""
    return path.with_name(f"{path.name}.whole")


def read_head(path: Path) -> bytes | None:
    """None if the file is not there yet."""
    return _read(path, MAX_BYTES)


def read_swap(path: Path) -> Activation | None:
    """None if the file is not there yet, holds something else, or has lost its whole."""
    data = read_head(path) or b""
    if swap := decode_swap(data):
        return swap
    head = decode_head(data)
    whole = head and decode_swap(_read(whole_path(path), MAX_WHOLE_BYTES) or b"")
    # A later one is as good: its own head is about to be written.
    is_its = head and whole and whole.stream == head.stream and whole.generation >= head.generation
    return whole if is_its else None


def _read(path: Path, limit: int) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size or limit, limit))
    except FileNotFoundError:
        return None
