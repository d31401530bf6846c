"""Where a swap is announced (`PublishSettings`) and where it is carried out (`TargetSettings`)."""

import re
from datetime import timedelta
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from monitor.config.base import ConfigPath, Name, Settings
from monitor.config.endpoints import HttpAccess, SigningSecret, Timeout, Url, Urls
from monitor.config.manifest import ModelEntry, Serving
from monitor.config.stream.sources import KafkaConnection, Topic

PLACEHOLDER = re.compile(r"\{(stream|generation|model|version|weights|serving\.\w+)\}")
SERVING_KEYS = ("serving.uri", "serving.version", "serving.name")


class KafkaPublish(KafkaConnection):
    type: Literal["kafka"]
    topic: Topic


class FilePublish(Settings):
    type: Literal["file"]
    path: ConfigPath


PublishSettings = Annotated[KafkaPublish | FilePublish, Field(discriminator="type")]


class ServingTarget(Settings):
    timeout: Timeout = timedelta(minutes=5)  # from the first apply to the confirmation

    @property
    def needs(self) -> tuple[str, ...]:
        """The manifest keys by which this target knows a model."""
        return ()

    def missing(self, entry: ModelEntry) -> str | None:
        """A manifest key that this target needs and the entry lacks."""
        entry = entry.model_copy(update={"serving": entry.serving or Serving()})
        return next((key for key in self.needs if not attrgetter(key)(entry)), None)


class HookSettings(ServingTarget, HttpAccess):
    type: Literal["http"]
    url: Url
    confirm_url: Url | None = None
    secret: SigningSecret | None = None


def _argument(text: str) -> str:
    for key in PLACEHOLDER.findall(text):
        if key.startswith("serving.") and key not in SERVING_KEYS:
            raise ValueError(f"{{{key}}} is unknown; use one of {', '.join(SERVING_KEYS)}")
    return text


Arguments = Annotated[tuple[Annotated[str, AfterValidator(_argument)], ...], Field(min_length=1)]


class CommandSettings(ServingTarget):
    type: Literal["command"]
    command: Arguments = Field(repr=False)
    confirm: Arguments | None = Field(default=None, repr=False)
    env: dict[Annotated[str, Field(pattern=r"^\w+$")], SecretStr] = {}
    directory: ConfigPath = Field(default=Path(), validate_default=True)

    @property
    def needs(self) -> tuple[str, ...]:
        used = PLACEHOLDER.findall(" ".join(self.command + (self.confirm or ())))
        return tuple(key for key in ("weights", *SERVING_KEYS) if key in used)


class TritonSettings(ServingTarget, HttpAccess):
    type: Literal["triton"]
    urls: Urls  # a load request reaches one replica, so each is listed
    model: Name

    @property
    def needs(self) -> tuple[str, ...]:
        return ("serving.version",)


KubernetesName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]


class KServeSettings(ServingTarget, HttpAccess):
    """Without `url`, the cluster and the credentials are those of the pod we run in."""

    type: Literal["kserve"]
    name: KubernetesName
    namespace: KubernetesName
    url: Url | None = None
    token_file: ConfigPath | None = None
    timeout: Timeout = timedelta(minutes=10)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("serving.uri",)


class MlflowSettings(ServingTarget, HttpAccess):
    type: Literal["mlflow"]
    url: Url
    model: Name
    alias: Name

    @property
    def needs(self) -> tuple[str, ...]:
        return ("serving.version",)


TargetSettings = Annotated[
    HookSettings | CommandSettings | TritonSettings | KServeSettings | MlflowSettings,
    Field(discriminator="type"),
]
