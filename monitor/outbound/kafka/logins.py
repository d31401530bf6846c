"""Logins whose credentials expire: OAuth tokens and Kerberos tickets."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from kafka.errors import KafkaConnectionError
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.gssapi import SaslMechanismGSSAPI
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.stream.sasl import SaslSettings
from monitor.domain.errors import MonitorError
from monitor.outbound.kafka.kerberos import Tickets
from monitor.outbound.kafka.tokens import TokenCache

# Clients come and go, and those with equal settings share their credentials.
_shared: list[tuple[SaslSettings, TokenCache | Tickets]] = []
_sharing = Lock()


class NoCredentials(KafkaConnectionError):  # type: ignore[misc]
    """Carries one of our errors through kafka-python, which handles only its own."""

    def __init__(self, problem: MonitorError) -> None:
        super().__init__(str(problem))
        self.problem = problem


def login_options(sasl: SaslSettings) -> dict[str, Any]:
    """Arguments for kafka-python's clients. Raises `Unavailable` or `ConfigError`."""
    options: dict[str, Any] = {"sasl_mechanism": sasl.mechanism}
    if sasl.password is not None:
        password = sasl.password.get_secret_value()
        return options | {"sasl_plain_username": sasl.username, "sasl_plain_password": password}
    credentials = _credentials(sasl)
    if isinstance(credentials, Tickets):
        return options | {"sasl_kerberos_name": credentials}
    credentials.current()  # a slow issuer must not use up the time allowed for connecting
    return options | {"sasl_oauth_token_provider": _TokenProvider(credentials, sasl.extensions)}


def forget_credentials(sasl: SaslSettings) -> None:
    """After a refusal, the next login asks for a new token, since this one may be revoked."""
    if sasl.mechanism == "OAUTHBEARER" and isinstance(tokens := _credentials(sasl), TokenCache):
        tokens.forget()


def _credentials(sasl: SaslSettings) -> TokenCache | Tickets:
    with _sharing:
        for settings, credentials in _shared:
            if settings == sasl:
                return credentials
        credentials = Tickets(sasl) if sasl.mechanism == "GSSAPI" else TokenCache(sasl)
        _shared.append((sasl, credentials))
        return credentials


@contextmanager
def _carried() -> Iterator[None]:
    try:
        yield
    except MonitorError as error:
        raise NoCredentials(error) from None


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """kafka-python asks at each connection, and again before a session's token expires."""

    def __init__(self, tokens: TokenCache, extensions: dict[str, str]) -> None:
        self._tokens = tokens
        self._extensions = extensions

    def token(self) -> str:
        with _carried():
            return self._tokens.current()

    def extensions(self) -> dict[str, str]:
        return self._extensions


class _KerberosMechanism(SaslMechanismGSSAPI):  # type: ignore[misc]
    """kafka-python's own takes no keytab or principal, and waits for the KDC without a limit."""

    def __init__(self, **config: Any) -> None:
        tickets = config.get("sasl_kerberos_name")
        if not isinstance(tickets, Tickets):  # a client of the program that hosts a follower
            super().__init__(**config)
            return
        self._is_done = self._is_authenticated = False
        self.auth_id = ""  # act as whom the ticket names
        with _carried():
            self._client_ctx, self._next_token = tickets.begin_login(config["host"])


register_sasl_mechanism("GSSAPI", _KerberosMechanism, overwrite=True)
