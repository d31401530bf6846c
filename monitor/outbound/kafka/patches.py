"""Mending kafka-python 3.0 through its private parts.

Its 3.1 moves those parts, so `pyproject.toml` stops short of it.
"""

import logging
import socket
from contextlib import suppress
from typing import Any

from kafka.errors import SaslAuthenticationFailedError, UnsupportedSaslMechanismError
from kafka.net.compat import KafkaNetClient

from monitor.outbound.kafka.logins import NoCredentials

_READ_BYTES = 4 << 20
_LOGIN_FAILURES = (NoCredentials, SaslAuthenticationFailedError, UnsupportedSaslMechanismError)

# At debug level these log every request, passwords and tokens included. A follower runs in
# another program, whose log level is not ours to choose.
for _name in ("kafka.net.connection", "kafka.protocol.parser"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.DEBUG)


def patched_network(**config: Any) -> Any:
    """A value for the `kafka_client` argument of kafka-python's clients."""
    network = KafkaNetClient(**config)
    # kafka-python does not hand this option on, so asking about a topic would create it.
    option = "allow_auto_create_topics"
    network.cluster.config[option] = config.get(option, False)
    _report_refused_logins(network._manager)
    _mend_reading(network._manager)
    return network


def _report_refused_logins(manager: Any) -> None:
    """kafka-python means to raise these, but loses them and retries until it times out."""
    get_connection = manager.get_connection
    attempts: list[Any] = []

    def watched(node: str, **options: Any) -> Any:
        if manager.bootstrapped:
            return get_connection(node, **options)
        error = attempts.pop().init_future.exception if attempts else None
        if isinstance(error, _LOGIN_FAILURES):
            raise error
        attempts.append(get_connection(node, **options))
        return attempts[-1]

    manager.get_connection = watched


def _mend_reading(manager: Any) -> None:
    """kafka-python drops what it reads together with a hang-up, such as a login's refusal.

    It also reads 4 KB at a time, and each read takes the interpreter's lock from the model.
    """
    build_transport = manager._build_transport

    async def build(*arguments: Any, **options: Any) -> Any:
        transport = await build_transport(*arguments, **options)
        receive, channel = transport._sock_recv, transport._sock

        def data_first() -> tuple[bytes, Exception | None]:
            if type(channel) is socket.socket:  # TLS gives no more than 16 KB at a time
                with suppress(OSError):
                    if data := channel.recv(_READ_BYTES):
                        return data, None
            data, error = receive()
            return data, None if data else error  # the next read meets the hang-up again

        transport._sock_recv = data_first
        return transport

    manager._build_transport = build
