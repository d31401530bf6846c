"""Where a stream's records come from."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from monitor.config.base import ConfigPath, Duration, Name, Settings
from monitor.config.stream.sasl import SaslSettings

Start = Literal["earliest", "latest"]


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("a topic's name holds up to 249 letters, digits, dots, dashes and _")
    return name


Topic = Annotated[str, AfterValidator(_topic)]


class TlsSettings(Settings):
    ca_file: ConfigPath | None = None  # None trusts the system's authorities
    cert_file: ConfigPath | None = None
    key_file: ConfigPath | None = None
    key_password: SecretStr | None = None
    check_hostname: bool = True

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError(".cert_file: required with key_file; add it")
        return self


class KafkaConnection(Settings):
    """How to reach a cluster. The security protocol follows from `sasl` and `tls`."""

    bootstrap_servers: tuple[str, ...]
    sasl: SaslSettings | None = None
    tls: TlsSettings | None = None

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        entries = [value] if isinstance(value, str) else value
        if not isinstance(entries, list | tuple):
            return value
        servers = [part.strip() for entry in entries for part in str(entry).split(",")]
        return [server for server in servers if server]

    @field_validator("bootstrap_servers")
    @classmethod
    def _are_addresses(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        matches = [re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(?::([0-9]{1,5}))?", s) for s in servers]
        if not matches or not all(m and 0 < int(m[2] or 9092) < 65536 for m in matches):
            raise ValueError("write each broker as host:port, like localhost:9092, with no scheme")
        return servers

    @field_validator("tls", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        if isinstance(value, bool) or value in ("true", "false"):
            return {} if value in (True, "true") else None
        return value


class KafkaSourceSettings(KafkaConnection):
    type: Literal["kafka"]
    topic: Topic
    group: Name | None = None  # None is `drift-monitor.<stream>`
    start: Start = "earliest"
    session_timeout: Duration = timedelta(seconds=10)
    poll_timeout: Duration = timedelta(minutes=5)

    @model_validator(mode="after")
    def _timeouts_fit(self) -> Self:
        if not timedelta(seconds=1) <= self.session_timeout <= timedelta(minutes=30):
            raise ValueError(".session_timeout: use between 1s and 30m")
        if not self.session_timeout <= self.poll_timeout <= timedelta(days=1):
            raise ValueError(".poll_timeout: use between session_timeout and 1d")
        return self


class DirectorySourceSettings(Settings):
    type: Literal["directory"]
    path: ConfigPath
    start: Start = "earliest"
    settle: Duration = timedelta(seconds=10)


SourceSettings = Annotated[
    KafkaSourceSettings | DirectorySourceSettings, Field(discriminator="type")
]
