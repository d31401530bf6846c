"""OAuth tokens, from an issuer's endpoint or from the operator's own function."""

import base64
import pkgutil
import re
import sys
import time
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from monitor.config.endpoints import HttpAccess
from monitor.config.stream.sasl import SaslSettings
from monitor.domain.errors import ConfigError, Refused, Unavailable
from monitor.outbound.deadline import DeadlineCaller
from monitor.outbound.http import Endpoint
from monitor.outbound.secrets import quote_safely

TOKEN_TIMEOUT = timedelta(seconds=10)


class _Token(NamedTuple):
    text: str
    expires: float  # in seconds since the epoch; in the past for one that is not to be kept


class TokenCache:
    """Keeps a token for half its life. Clients log in again at 85%, and so get a new one."""

    def __init__(self, settings: SaslSettings) -> None:
        self._settings = settings
        self._key = "sasl.token_url" if settings.token_url else "sasl.token_provider"
        self._issuer = DeadlineCaller(self._key, TOKEN_TIMEOUT)
        self._renew_at = 0.0
        self._token = _Token("", 0)

    def current(self) -> str:
        """Raises `Unavailable` or `ConfigError`, unless the last token is still valid."""
        if time.time() >= self._renew_at:
            try:
                self._token = self._issuer.call(self._obtain)
            except (Unavailable, ConfigError):
                if time.time() >= self._token.expires:
                    raise
            self._renew_at = (time.time() + self._token.expires) / 2
        return self._token.text

    def forget(self) -> None:
        self._renew_at, self._token = 0.0, _Token("", 0)

    def _obtain(self) -> _Token:
        settings = self._settings
        token = _from_endpoint(settings) if settings.token_url else _from_function(settings)
        # Other characters would break up the SASL message.
        if not re.fullmatch(r"[!-~]+", token.text):
            raise ConfigError(f"{self._key}: the token is empty, or not one word of ASCII")
        return token


def _from_endpoint(settings: SaslSettings) -> _Token:
    """The client credentials grant, of RFC 6749, section 4.4."""
    assert settings.token_url is not None
    assert settings.client_secret is not None
    secret = settings.client_secret.get_secret_value()
    login = f"{quote(str(settings.client_id), safe='')}:{quote(secret, safe='')}"
    headers = {
        "Authorization": f"Basic {base64.b64encode(login.encode()).decode()}",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    form = {
        "grant_type": "client_credentials",
        "scope": settings.scope,
        "audience": settings.audience,
    }
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    endpoint = Endpoint(settings.token_url, HttpAccess(ca_file=settings.ca_file), TOKEN_TIMEOUT)
    asked = time.time()
    try:
        answer = endpoint.request("POST", body=body, headers=headers).json()
    except (Refused, Unavailable) as error:
        problem = f"sasl.token_url: {quote_safely(str(error), [secret, quote(secret, safe='')])}"
        if isinstance(error, Refused):
            raise ConfigError(f"{problem}; check client_id, client_secret and scope") from None
        raise Unavailable(problem) from None
    match answer:
        case {"access_token": str(text)}:
            life = str(answer.get("expires_in"))  # some issuers give the number as a string
            return _Token(text, asked + int(life) if life.isdecimal() else 0)
    raise ConfigError("sasl.token_url: the answer has no access_token; is it the token endpoint?")


def _from_function(settings: SaslSettings) -> _Token:
    name = str(settings.token_provider)
    # Last on the path, the config's folder shadows nothing.
    if settings.folder and str(settings.folder) not in sys.path:
        sys.path.append(str(settings.folder))
    try:
        function = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        problem = _quoted(error, settings)
        raise ConfigError(f"sasl.token_provider: cannot import {name}: {problem}") from None
    try:
        answer: Any = function(**settings.args)
    except (Exception, SystemExit) as error:
        raise Unavailable(f"sasl.token_provider failed: {_quoted(error, settings)}") from None
    match answer:
        case str(text):
            return _Token(text.strip(), 0)
        case (str(text), int(expires_ms) | float(expires_ms)):
            return _Token(text.strip(), expires_ms / 1000)
    raise ConfigError(
        f"sasl.token_provider: {name} returned a {type(answer).__name__}; return the token, "
        "or the token and its expiry in milliseconds since the epoch"
    )


def _quoted(error: BaseException, settings: SaslSettings) -> str:
    """Any of the function's arguments may be a secret."""
    return quote_safely(f"{type(error).__name__}: {error}", map(str, settings.args.values()))
