"""The config file as a whole."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from monitor.config.base import Duration, Name, Settings, folder_of
from monitor.config.http import HttpSettings
from monitor.config.loading import load_settings, suggest
from monitor.config.manifest import Manifest, load_manifest
from monitor.config.notifiers import NotifierSettings
from monitor.config.retention import RetentionSettings
from monitor.config.stream.settings import StreamSettings
from monitor.config.stream.swap import SHARED_WITH_KSERVE
from monitor.domain.errors import ConfigError, NotFound, UsageError

_URL_FORMS = "use sqlite:///monitor.db or postgresql://user:password@host/name"


class LogSettings(Settings):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "text", "json"] = "auto"


class Config(Settings):
    database: SecretStr = Field(default=SecretStr("sqlite:///monitor.db"), validate_default=True)
    streams: Annotated[dict[Name, StreamSettings], Field(min_length=1)]
    http: HttpSettings = HttpSettings()
    notifiers: dict[Name, NotifierSettings] = {}
    retention: RetentionSettings = RetentionSettings()
    log: LogSettings = LogSettings()
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=15)
    stall_timeout: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(minutes=5)

    def stream_names(self, name: str | None) -> list[str]:
        """The named stream, or all of them."""
        if name is not None and name not in self.streams:
            raise NotFound(f"no stream is called {name}; {suggest(name, self.streams)}")
        return list(self.streams) if name is None else [name]

    def one_stream(self, name: str | None) -> str:
        """The named stream, or the only one."""
        names = self.stream_names(name)
        if len(names) > 1:
            raise UsageError(f"say which stream with --stream: {', '.join(names)}")
        return names[0]

    @field_validator("database")
    @classmethod
    def _as_url(cls, secret: SecretStr, info: ValidationInfo) -> SecretStr:
        from sqlalchemy import exc, make_url

        try:
            url = make_url(secret.get_secret_value())
        except (exc.ArgumentError, ValueError):
            raise ValueError(f"not a database URL; {_URL_FORMS}") from None
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            if "@" in (url.host or ""):
                raise ValueError("write an @ in the password as %40")
            url = url.set(drivername="postgresql+psycopg")
        elif url.get_backend_name() != "sqlite":
            raise ValueError(f"{url.drivername} is not supported; {_URL_FORMS}")
        elif url.host or url.database in (None, "", ":memory:"):
            raise ValueError("name a file after three slashes, like sqlite:///monitor.db")
        else:
            url = url.set(database=str(folder_of(info) / Path(url.database).expanduser()))
        return SecretStr(url.render_as_string(hide_password=False))

    @model_validator(mode="after")
    def _notifiers_name_streams(self) -> Self:
        for name, notifier in self.notifiers.items():
            for stream in set(notifier.streams or ()) - set(self.streams):
                fix = suggest(stream, self.streams)
                raise ValueError(f".notifiers.{name}.streams: no stream is called {stream}; {fix}")
        return self


def load_config(path: Path) -> Config:
    if not path.exists():
        raise ConfigError(
            f"{path}: no such file; name one with --config, or run `drift-monitor init`"
        )
    return load_settings(path, Config)


def load_zoo_manifest(stream: str, settings: StreamSettings) -> Manifest:
    """Read a stream's manifest, and check what the config says about it."""
    at = f"streams.{stream}"
    if not settings.zoo.is_file():
        raise ConfigError(f"{at}.zoo: {settings.zoo} is not a file; name the zoo's manifest")
    manifest = load_manifest(settings.zoo)
    if settings.model not in manifest.models:
        fix = suggest(settings.model, manifest.models)
        raise ConfigError(f"{at}.model: the zoo has no model {settings.model}; {fix}")
    if settings.swap.target and settings.swap.mode == "auto":
        for name, entry in manifest.models.items():
            if key := settings.swap.target.missing(entry):
                raise ConfigError(
                    f"{settings.zoo}: models.{name}.{key}: {at}.swap.target needs it in auto "
                    "mode; add it"
                )
    if settings.swap.adapt and settings.swap.target and settings.swap.target.type == "triton":
        for name, entry in manifest.models.items():
            if not entry.exported or entry.exported.suffix == ".pt2":
                raise ConfigError(
                    f"{at}.swap.adapt: Triton could not load a model derived from {name}; name "
                    "the ONNX file that it serves as `exported` in the manifest"
                )
    if settings.swap.adapt and settings.swap.target and settings.swap.target.type == "kserve":
        for name, entry in manifest.models.items():
            if not (entry.serving and str(entry.serving.uri).startswith(SHARED_WITH_KSERVE)):
                raise ConfigError(
                    f"{settings.zoo}: models.{name}.serving.uri: {at}.swap.adapt copies that "
                    f"folder for KServe, so it must start with {' or '.join(SHARED_WITH_KSERVE)}"
                )
    return manifest
