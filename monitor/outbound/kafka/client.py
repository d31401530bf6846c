"""Building kafka-python's clients, and explaining their failures."""

import socket
import ssl
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kafka import KafkaProducer, errors

from monitor.config.stream.sources import KafkaConnection, TlsSettings
from monitor.domain.certificates import distrust
from monitor.domain.errors import ConfigError, MonitorError, Unavailable
from monitor.outbound.kafka.logins import NoCredentials, forget_credentials, login_options
from monitor.outbound.kafka.patches import patched_network

CONNECT_TIMEOUT_S = 5

_LOGIN_HINTS = {
    "OAUTHBEARER": "check the token's issuer, audience, scope and expiry, and sasl.extensions",
    "GSSAPI": "check that the broker accepts this principal, and that the clocks agree",
}

Client = TypeVar("Client")


class Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """Wait for nothing. `close` calls this first, and would raise if a record is stuck."""


def client_options(connection: KafkaConnection) -> dict[str, Any]:
    """Arguments for any of kafka-python's clients. They hold the password: never log them."""
    sasl, tls = connection.sasl, connection.tls
    options: dict[str, Any] = {
        "bootstrap_servers": list(connection.bootstrap_servers),
        "client_id": "drift-monitor",
        "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        "bootstrap_timeout_ms": 1000 * CONNECT_TIMEOUT_S,
        "reconnect_backoff_max_ms": 2000,
    }
    if sasl:
        options |= login_options(sasl)
    if tls:
        options["ssl_context"] = _tls_context(tls)
    return options


def connect(kind: Callable[..., Client], connection: KafkaConnection, **options: Any) -> Client:
    """Build a kafka-python client. Raises `Unavailable` or `ConfigError`, saying why."""
    options = client_options(connection) | options
    options["bootstrap_servers"] = _from_first_reachable(connection, options.get("ssl_context"))
    # A client that fails to bootstrap leaves its thread and sockets behind.
    networks = []

    def network(**config: Any) -> Any:
        networks.append(patched_network(**config))
        return networks[-1]

    try:
        return kind(kafka_client=network, **options)
    except errors.KafkaError as error:
        for each in networks:
            each.close()
        if connection.sasl and isinstance(error, errors.SaslAuthenticationFailedError):
            forget_credentials(connection.sasl)
        raise explain(error, connection, connecting=True) from None


def explain(
    error: Exception, connection: KafkaConnection, *, connecting: bool = False
) -> MonitorError:
    """Turn one of kafka-python's errors into one for an operator."""
    kafka = f"Kafka at {', '.join(connection.bootstrap_servers)}"
    if isinstance(error, NoCredentials):
        return error.problem
    if connection.sasl and isinstance(error, errors.SaslAuthenticationFailedError):
        hint = _LOGIN_HINTS.get(
            connection.sasl.mechanism, "check sasl: username, password, mechanism"
        )
        return ConfigError(f"{kafka} refused the login; {hint}")
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return ConfigError(f"{kafka} does not offer this sasl.mechanism")
    if isinstance(error, errors.TopicAuthorizationFailedError):
        return ConfigError(f"{kafka} denies access to the topic; grant it to this user")
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return ConfigError(f"{kafka} denies access to the consumer group; grant it, or set group")
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return ConfigError(f"{kafka} does not allow this session_timeout; try 10s")
    if connecting:
        return Unavailable(f"{kafka} is listening but does not answer; do tls and sasl match it?")
    if isinstance(error, errors.KafkaTimeoutError):
        return Unavailable(f"{kafka} does not answer; is it up, at the address it advertises?")
    return Unavailable(f"{kafka} failed: {error}")


def _tls_context(tls: TlsSettings) -> ssl.SSLContext:
    key, password = "ca_file", tls.key_password.get_secret_value() if tls.key_password else ""
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            key = "cert_file"
            # Given no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except ssl.SSLError:
        hint = "; check key_file and key_password too" if key == "cert_file" else ""
        raise ConfigError(
            f"tls.{key}: {getattr(tls, key)} is not a PEM certificate{hint}"
        ) from None
    except OSError as error:
        files = filter(None, [tls.ca_file] if key == "ca_file" else [tls.cert_file, tls.key_file])
        names = " or ".join(map(str, files))
        raise ConfigError(f"tls.{key}: cannot read {names}: {error.strerror}") from None
    context.check_hostname = tls.check_hostname
    return context


def _from_first_reachable(connection: KafkaConnection, tls: ssl.SSLContext | None) -> list[str]:
    """kafka-python reports every failure to connect as the same time-out, and only at its end."""
    problems = []
    for index, server in enumerate(connection.bootstrap_servers):
        address = urlsplit(f"//{server}")
        host, port = str(address.hostname), address.port or 9092
        try:
            with socket.create_connection((host, port), CONNECT_TIMEOUT_S) as channel:
                if tls:
                    tls.wrap_socket(channel, server_hostname=host).close()
            return list(connection.bootstrap_servers[index:])
        except ssl.SSLCertVerificationError as error:
            problem = f"its certificate is not trusted ({distrust(error)}); check tls.ca_file"
            raise ConfigError(f"Kafka at {server}: {problem}") from None
        except (ssl.SSLError, ConnectionResetError):
            problems.append(f"{server} (it hung up; does this port speak TLS?)")
        except (OSError, UnicodeError) as error:
            problems.append(f"{server} ({getattr(error, 'strerror', None) or error})")
    raise Unavailable(f"cannot reach Kafka at {', '.join(problems)}")
