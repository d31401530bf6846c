"""What the settings of notifiers, publishers and serving targets have in common."""

import base64
import re
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from monitor.config.base import ConfigPath, Duration, Settings


def _url(secret: SecretStr) -> SecretStr:
    url = secret.get_secret_value().strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its text would quote the URL
        valid = False
    if not valid or re.search(r"[\x00-\x20\x7f]", url):
        raise ValueError("write a URL without spaces, like https://host:8443/path")
    return SecretStr(url)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("write a header name like X-Api-Key")
    return name


def _header_value(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("a header's value is one line of ASCII")
    return SecretStr(value)


def _signing_secret(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    encoded = value.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < 16:
        raise ValueError("use base64 of at least 16 bytes, as from `openssl rand -base64 32`")
    return SecretStr(value)


def _positive(timeout: timedelta) -> timedelta:
    if not timeout:
        raise ValueError("use a time-out above zero, like 30s")
    return timeout


Url = Annotated[SecretStr, AfterValidator(_url)]
Urls = Annotated[tuple[Url, ...], Field(min_length=1, max_length=64)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]
SigningSecret = Annotated[SecretStr, AfterValidator(_signing_secret)]
Timeout = Annotated[Duration, AfterValidator(_positive)]


class HttpAccess(Settings):
    """How to be let in by an HTTP server, and how to trust it."""

    headers: dict[HeaderName, HeaderValue] = {}
    ca_file: ConfigPath | None = None
