"""Someone who acts on a stream, from the command line or the API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from monitor.config.stream.settings import StreamSettings
from monitor.domain.errors import Conflict
from monitor.runtime.clock import Clock, utc_now
from monitor.store import audit, streams
from monitor.store.database import Database, Transaction


@dataclass(frozen=True)
class Operator:
    database: Database
    stream: str
    settings: StreamSettings
    actor: str
    clock: Clock = utc_now
    cancelled: Event = field(default_factory=Event)  # set once nobody waits for the action

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that is undone if the operator has cancelled before it ends."""
        with self.database.write() as tx:
            yield tx
            if self.cancelled.is_set():
                raise Conflict("the action was cancelled")

    @contextmanager
    def audited(self, action: str, **arguments: Any) -> Iterator[Transaction]:
        """A transaction that holds the stream's lock. An action that raises leaves no record."""
        with self.write() as tx:
            arguments["active_model"] = streams.lock(tx, self.stream).model
            yield tx
            audit.record(tx, self.stream, self.actor, action, self.clock(), **arguments)
