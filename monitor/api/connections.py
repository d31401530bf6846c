"""A bound on open HTTP connections, so that clients cannot take the files that scoring needs."""

import asyncio
import resource
from time import monotonic
from typing import Any

import structlog
from uvicorn.protocols.http.h11_impl import H11Protocol

log = structlog.get_logger()

MAX_CONNECTIONS = 1000
FIRST_REQUEST_SECONDS = 30
_WARNING_INTERVAL_SECONDS = 600


class OpenConnections:
    """Makes room for a newcomer by closing an old connection. Refusing it would refuse probes."""

    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        share = MAX_CONNECTIONS if files == resource.RLIM_INFINITY else files // 4
        self._limit = min(share, MAX_CONNECTIONS)
        self._by_age: dict[BoundedProtocol, None] = {}
        self._quiet_until = 0.0

    def add(self, connection: "BoundedProtocol") -> None:
        if len(self._by_age) >= self._limit:
            self._close_one()
        self._by_age[connection] = None

    def remove(self, connection: "BoundedProtocol") -> None:
        self._by_age.pop(connection, None)

    def _close_one(self) -> None:
        # The younger half is spared: a connection looks idle until its request has been read.
        older = list(self._by_age)[: self._limit // 2]
        chosen = next((each for each in older if each.is_idle), older[0])
        self.remove(chosen)
        chosen.transport.abort()
        if monotonic() >= self._quiet_until:
            self._quiet_until = monotonic() + _WARNING_INTERVAL_SECONDS
            log.warning("too many HTTP connections; closing the oldest", limit=self._limit)


class BoundedProtocol(H11Protocol):
    def __init__(self, open_connections: OpenConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._open_connections = open_connections

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._open_connections.add(self)
        # uvicorn's keep-alive time-out starts only after a first answer.
        self._first_request = self.loop.call_later(FIRST_REQUEST_SECONDS, self._close_if_unused)

    def connection_lost(self, exc: Exception | None) -> None:
        self._first_request.cancel()
        self._open_connections.remove(self)
        super().connection_lost(exc)

    def _close_if_unused(self) -> None:
        if self.cycle is None:
            self.transport.abort()
