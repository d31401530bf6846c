"""Where a probe's records go."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from monitor.domain.errors import ConfigError, MonitorError

if TYPE_CHECKING:
    from monitor.config.stream.sources import SourceSettings
    from monitor.sources.senders import Sender

Destination = str | os.PathLike[str] | Mapping[str, Any] | Callable[[bytes, str], object]


class Sink:
    """Checks its destination at once and connects only when used. Used from one thread."""

    def __init__(self, to: Destination) -> None:
        self._to = to if callable(to) else _source(to)
        self._sender: Sender | None = None
        self._warmed = False

    def send(self, record: bytes, segment: str) -> None:
        if callable(self._to):
            self._to(record, segment)
            return
        sender = self._connect(self._to)
        try:
            sender.send(record, name="moments.safetensors", segment=segment or None)
            sender.flush()
        except Exception:
            self.close()  # a Kafka producer that has been refused once never sends again
            raise

    def warm_up(self) -> None:
        """Connect before there is a record: an exiting interpreter cannot start Kafka's thread."""
        if not self._warmed and not callable(self._to):
            self._warmed = True
            with suppress(MonitorError):  # sending tries again, and reports
                self._connect(self._to)

    def _connect(self, source: "SourceSettings") -> "Sender":
        from monitor.config.stream.records import DecodeSettings
        from monitor.sources.senders import open_sender

        self._sender = self._sender or open_sender(source, DecodeSettings())
        return self._sender

    def forget(self) -> None:
        """Leave the connection to the process that opened it."""
        self._sender, self._warmed = None, False

    def close(self) -> None:
        sender, self._sender = self._sender, None
        if sender:
            sender.close()


def _source(to: str | os.PathLike[str] | Mapping[str, Any]) -> "SourceSettings":
    from pydantic import TypeAdapter, ValidationError

    from monitor.config.stream.sources import SourceSettings

    try:
        source = dict(to) if isinstance(to, Mapping) else _parse(os.fspath(to))
        return TypeAdapter[SourceSettings](SourceSettings).validate_python(source)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, each['loc'][1:])) or 'type'}: {each['msg']}"
            for each in error.errors()
        )
        raise ConfigError(f"the probe's destination is wrong: {'; '.join(problems)}") from None


def _parse(text: str) -> dict[str, str]:
    scheme, is_url, rest = text.partition("://")
    servers, _, topic = rest.partition("/")
    if not is_url:
        return {"type": "directory", "path": text}
    if scheme != "kafka" or not topic:
        raise ConfigError("write the probe's destination as kafka://host:port/topic, or a folder")
    return {"type": "kafka", "bootstrap_servers": servers, "topic": topic}
