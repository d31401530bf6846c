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
from monitor.serving.published import MAX_BYTES, decode_swap, encode_swap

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
            if self._may_replace(activation):
                self._replace(encode_swap(activation) + b"\n")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep a replica that has just lost the lease from writing between our read and write."""
        with self._beside("lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    def _may_replace(self, activation: Activation) -> bool:
        present = read_swap(self._path)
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
        return present != activation

    def _replace(self, data: bytes) -> None:
        draft = self._beside("new")
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
        # The new name survives a power cut only once its folder is on disk too.
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _beside(self, suffix: str) -> Path:
        return self._path.with_name(f".{self._path.name}.{suffix}")


def read_swap(path: Path) -> Activation | None:
    """None if the file is not there yet, or holds something else."""
    try:
        with path.open("rb") as file:
            return decode_swap(file.read(MAX_BYTES + 1))
    except FileNotFoundError:
        return None
