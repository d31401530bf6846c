"""The top-level `http:`."""

import ipaddress
import re
import socket
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from monitor.config.base import Name, Settings

MIN_TOKEN_LENGTH = 16

_HOST = r"[A-Za-z0-9_.-]+"


def split_address(address: str) -> tuple[str, int]:
    """The host and the port.

    >>> split_address("[::1]:8650")
    ('::1', 8650)
    """
    match = re.fullmatch(rf"(?:\[([0-9A-Fa-f:.]+)\]|({_HOST})):([0-9]{{1,5}})", address.strip())
    if not match or int(match[3]) > 65_535:
        raise ValueError('write a host and a port, like "127.0.0.1:8650" or "0.0.0.0:8650"')
    return match[1] or match[2], int(match[3])


def _address(address: str) -> str:
    split_address(address)
    return address.strip()


def _host_name(name: str) -> str:
    if not re.fullmatch(_HOST, name):
        raise ValueError("write a host name without scheme or port, like drift.example.com")
    return name.lower()


def _public_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url.strip()):
        raise ValueError("write the dashboard's address, like https://drift.example.com")
    return url.strip().rstrip("/")


def _token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},1024}}", token):
        raise ValueError(
            f"use {MIN_TOKEN_LENGTH} or more ASCII characters without spaces, as from "
            "`openssl rand -hex 32`"
        )
    return SecretStr(token)


def _by_name(tokens: Any) -> Any:
    return tokens if isinstance(tokens, dict) else {} if tokens is None else {None: tokens}


Token = Annotated[SecretStr, AfterValidator(_token)]
NamedTokens = Annotated[dict[Name | None, Token], BeforeValidator(_by_name)]


class Tokens(Settings):
    """Each role has one token without a name, or a token for each name."""

    read: NamedTokens = {}
    admin: NamedTokens = {}  # may also read

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if not (self.read or self.admin):
            raise ValueError("give read and admin")
        owners: dict[SecretStr, str] = {}
        for role, tokens in (("admin", self.admin), ("read", self.read)):
            for name, token in tokens.items():
                key = f"{role}.{name}" if name else role
                if owners.setdefault(token, key) != key:
                    raise ValueError(f".{key}: is the {owners[token]} token too; use another")
        return self


class HttpSettings(Settings):
    listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:8650"
    public_url: Annotated[str, AfterValidator(_public_url)] | None = None
    tokens: Tokens | None = None
    allow_anonymous: bool = False
    allowed_hosts: tuple[Annotated[str, AfterValidator(_host_name)], ...] = ()
    show_inputs: Literal["admin", "readers", "nobody"] = "admin"

    @property
    def address(self) -> tuple[str, int]:
        return split_address(self.listen)

    @property
    def url(self) -> str:
        """Where people reach the dashboard, as far as that can be told."""
        host, port = self.address
        if host in ("0.0.0.0", "::"):
            host = next(iter(self.allowed_hosts), None) or socket.gethostname()
        return self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{port}"

    @property
    def is_loopback(self) -> bool:
        host, _ = self.address
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host.lower() == "localhost"

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if self.tokens and self.allow_anonymous:
            raise ValueError(".allow_anonymous: contradicts tokens; remove one of the two")
        if not (self.is_loopback or self.tokens or self.allow_anonymous):
            raise ValueError(
                f".tokens: other machines can reach {self.listen}, and could swap models; set "
                "tokens.read and tokens.admin, or allow_anonymous: true"
            )
        return self
