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
from monitor.serving.file import TIMEOUT, read_swap
from monitor.serving.topic_feed import TopicFeed

Published = str | PathLike[str] | Mapping[str, Any]


class _Arguments(Settings):
    published: PublishSettings


class FileFeed:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._caller = DeadlineCaller(str(path), TIMEOUT)

    def read(self, stream: str) -> Activation | None:
        """The file is often on a network mount, which can hang."""
        return self._caller.call(lambda: self._read(stream))

    def _read(self, stream: str) -> Activation | None:
        swap = read_swap(self._path)
        if swap is None and self._path.exists() and (swap := read_swap(self._path)) is None:
            raise Unavailable(f"{self._path} does not hold a published swap")
        if swap is not None and swap.stream != stream:
            raise Unavailable(f"{self._path} belongs to stream {swap.stream}, not {stream}")
        return swap

    def close(self) -> None:
        pass


def open_feed(published: Published) -> FileFeed | TopicFeed:
    if not isinstance(published, Mapping):
        published = {"type": "file", "path": Path(published)}
    settings = parse_settings({"published": dict(published)}, _Arguments).published
    return FileFeed(settings.path) if settings.type == "file" else TopicFeed(settings)
