"""How to log in to Kafka: with a password, an OAuth token or a Kerberos ticket."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationInfo, field_validator, model_validator

from monitor.config.base import ConfigPath, Settings, folder_of
from monitor.config.endpoints import Url

# For each kind of login, the keys that it needs and those that it may have.
_PASSWORD = ("username", "password"), ()
_ENDPOINT = (
    ("token_url", "client_id", "client_secret"),
    ("scope", "audience", "ca_file", "extensions"),
)
_FUNCTION = ("token_provider",), ("args", "extensions")
_KERBEROS = (), ("service_name", "principal", "keytab")


class SaslSettings(Settings):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"] = (
        "SCRAM-SHA-512"
    )
    username: str | None = None
    password: SecretStr | None = None

    token_url: Url | None = None
    client_id: str | None = Field(None, min_length=1)
    client_secret: SecretStr | None = Field(None, min_length=1)
    scope: str | None = None
    audience: str | None = None
    ca_file: ConfigPath | None = None  # the issuer's authorities; None trusts the system's
    token_provider: str | None = None
    args: dict[str, Any] = Field({}, repr=False)
    extensions: dict[str, str] = {}

    service_name: str = "kafka"
    principal: str | None = None  # None is the keytab's first, or the ticket cache's
    keytab: ConfigPath | None = None  # None uses the ticket cache

    _folder: Path | None = PrivateAttr(None)

    @property
    def folder(self) -> Path | None:
        """That of the config file, where `token_provider` may be."""
        return self._folder

    @field_validator("mechanism", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.upper() if isinstance(value, str) else value

    @field_validator("token_provider")
    @classmethod
    def _names_a_function(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[\w.]+:[\w.]+", name):
            raise ValueError("write it as module:function")
        return name

    @field_validator("extensions")
    @classmethod
    def _fit_the_message(cls, extensions: dict[str, str]) -> dict[str, str]:
        for name, value in extensions.items():
            if name == "auth" or not re.fullmatch(r"[A-Za-z]+ [ -~]+", f"{name} {value}"):
                raise ValueError("use names of letters, other than auth, and values of ASCII")
        return extensions

    @model_validator(mode="after")
    def _keys_fit_the_mechanism(self, info: ValidationInfo) -> Self:
        oauth = _FUNCTION if self.token_provider else _ENDPOINT
        kinds = {"OAUTHBEARER": oauth, "GSSAPI": _KERBEROS}
        needed, optional = kind = kinds.get(self.mechanism, _PASSWORD)
        login = "token_provider" if kind is _FUNCTION else f"mechanism {self.mechanism}"
        given = self.model_dump(exclude_defaults=True)
        for key in given:
            if key not in ("mechanism", *needed, *optional):
                raise ValueError(f".{key}: does not go with {login}; remove it, or set mechanism")
        for key in needed:
            if key not in given:
                other = ", or token_provider" if key == "token_url" else ""
                raise ValueError(f".{key}: required; add it{other}")
        if info.context:
            self._folder = folder_of(info).absolute()
        return self
