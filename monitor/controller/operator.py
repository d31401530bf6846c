"""Someone who acts on a stream, from the command line or the API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from monitor.config.stream.settings import StreamSettings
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

    @contextmanager
    def audited(self, action: str, **arguments: Any) -> Iterator[Transaction]:
        """A transaction that holds the stream's lock. An action that raises leaves no record."""
        with self.database.write() as tx:
            streams.lock(tx, self.stream)
            yield tx
            audit.record(tx, self.stream, self.actor, action, self.clock(), **arguments)
