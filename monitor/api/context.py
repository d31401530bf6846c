"""What the API is given to work with."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from threading import Event
from typing import Annotated

from fastapi import Depends, Request
from prometheus_client import CollectorRegistry

from monitor.api.access import Caller, identify
from monitor.config.loading import suggest
from monitor.config.manifest import ModelEntry
from monitor.config.root import Config
from monitor.config.stream.settings import StreamSettings
from monitor.domain.errors import NotFound, UsageError
from monitor.health.pulses import Health
from monitor.runtime.stream import Stream
from monitor.store.database import Database


@dataclass(frozen=True)
class ApiContext:
    """The functions are asked on every request, so that a reload shows at once."""

    database: Database
    config: Callable[[], Config]
    entries: Callable[[str], Mapping[str, ModelEntry]]  # a stream's zoo
    health: Health
    registry: CollectorRegistry
    opened: Callable[[str], Stream]  # a stream with its source and its models

    def stream(self, name: str | None) -> tuple[str, StreamSettings]:
        """The named stream, or the only one."""
        streams = self.config().streams
        if name is None and len(streams) > 1:
            raise UsageError(f"stream: required; use one of {', '.join(streams)}")
        name = next(iter(streams)) if name is None else name
        if name not in streams:
            raise NotFound(f"stream: none is called {name}; {suggest(name, streams)}")
        return name, streams[name]


async def _context(request: Request) -> ApiContext:
    context: ApiContext = request.app.state.context
    return context


async def _caller(request: Request) -> Caller | None:
    return identify(request.app.state.http, request.headers)


TheContext = Annotated[ApiContext, Depends(_context)]
TheCaller = Annotated[Caller, Depends(_caller)]  # never None: `Guard` has refused strangers


async def _actor(caller: TheCaller, request: Request) -> str:
    client = f"API client {request.client.host}" if request.client else "API client"
    return f"{caller.name} ({client})" if caller.name else client


TheActor = Annotated[str, Depends(_actor)]


async def _hang_up(request: Request) -> AsyncIterator[Event]:
    """An event that is set when the client closes its connection."""
    hung_up = Event()

    async def listen() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        hung_up.set()

    listening = asyncio.create_task(listen())
    try:
        yield hung_up
    finally:
        listening.cancel()


TheHangUp = Annotated[Event, Depends(_hang_up)]
