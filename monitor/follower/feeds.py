"""Reading published swaps back from a file or a topic."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from monitor.config.base import Settings
from monitor.config.loading import parse_settings
from monitor.config.stream.targets import PublishSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import Unavailable
from monitor.outbound.deadline import DeadlineCaller
from monitor.serving.file import TIMEOUT, read_head, read_swap, whole_path
from monitor.serving.published import decode_head
from monitor.serving.topic_feed import TopicFeed

Published = str | PathLike[str] | Mapping[str, Any]


class _Arguments(Settings):
    published: PublishSettings


class FileFeed:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._caller = DeadlineCaller(str(path), TIMEOUT)
        self._head: bytes | None = None
        self._swap: Activation | None = None

    def read(self, stream: str) -> Activation | None:
        """The file is often on a network mount, which can hang."""
        return self._caller.call(lambda: self._read(stream))

    def _read(self, stream: str) -> Activation | None:
        """Parsing a large swap at every look would hold up the server's requests."""
        if (head := read_head(self._path)) is None:
            return None
        if head != self._head:
            # Twice, since the whole may have been removed just after its head was read.
            if (swap := read_swap(self._path) or read_swap(self._path)) is None:
                raise Unavailable(self._fault(head))
            if swap.stream != stream:
                raise Unavailable(f"{self._path} belongs to stream {swap.stream}, not {stream}")
            self._head, self._swap = head, swap
        return self._swap

    def _fault(self, head: bytes) -> str:
        if decode_head(head):
            return f"{whole_path(self._path)} is missing or out of date; share the whole folder"
        return f"{self._path} does not hold a published swap"

    def close(self) -> None:
        pass


def open_feed(published: Published) -> FileFeed | TopicFeed:
    if not isinstance(published, Mapping):
        published = {"type": "file", "path": Path(published)}
    settings = parse_settings({"published": dict(published)}, _Arguments).published
    return FileFeed(settings.path) if settings.type == "file" else TopicFeed(settings)
