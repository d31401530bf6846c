"""Serving the app from a thread of the daemon."""

import asyncio
import os
import socket
import threading
from functools import partial
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from monitor.api.connections import BoundedProtocol, OpenConnections
from monitor.config.http import HttpSettings
from monitor.domain.errors import MonitorError

_GRACE_SECONDS = 1
# asyncio accepts a whole backlog of connections before any of them can be counted and closed.
_ACCEPTED_AT_ONCE = 16


class Server:
    def __init__(self, app: ASGIApp, settings: HttpSettings) -> None:
        self._settings = settings
        self._host, self._port = settings.address
        config = uvicorn.Config(
            app,
            http=cast("type[asyncio.Protocol]", partial(BoundedProtocol, OpenConnections())),
            loop="asyncio",
            backlog=_ACCEPTED_AT_ONCE,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,  # or a caller could choose the address that the audit log shows
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread: threading.Thread | None = None

    @property
    def url(self) -> str:
        """Where this machine reaches the server. After `start`, a port of 0 is the real one."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        return f"http://[{host}]:{self._port}" if ":" in host else f"http://{host}:{self._port}"

    def start(self) -> None:
        """Returns once requests are being answered."""
        listener = self._bind()
        self._port = listener.getsockname()[1]
        # Outside the main thread, uvicorn leaves signal handlers alone.
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="http", daemon=True
        )
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.005)
            if not self._thread.is_alive():
                listener.close()
                raise MonitorError("the HTTP server did not start; the log says why")
        listener.listen(socket.SOMAXCONN)  # the kernel's own queue costs this process no files

    def stop(self) -> None:
        self._server.should_exit = True
        if self._thread:
            self._thread.join(_GRACE_SECONDS + 1)

    def _bind(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        both = self._host == "::" and socket.has_dualstack_ipv6()
        try:
            listener = socket.create_server(
                (self._host, self._port), family=family, dualstack_ipv6=both
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise MonitorError(
                f"http.listen: cannot listen on {self._settings.listen}: {cause}; "
                "choose another address"
            ) from None
        # Connections inherit this. Without it, each small answer waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
