"""PostgreSQL connections that give up on a server that falls silent."""

from collections.abc import Generator
from datetime import timedelta
from time import monotonic
from typing import Any

import psycopg

from monitor.domain.time import format_duration


class ImpatientConnection(psycopg.Connection[Any]):
    """TCP's time-outs miss a frozen server or pooler, whose kernel goes on acknowledging."""

    patience: timedelta
    """How long the server may wait for a lock."""

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg tells `steps` what the socket is ready for, or of nothing ten times a second."""
        limit = 2 * self.patience  # so that the server's own complaint about a lock comes first
        heard, ready = monotonic(), None
        while monotonic() - heard < limit.total_seconds():
            try:
                wanted = steps.send(ready)
            except StopIteration as end:
                return end.value
            if ready := (yield wanted):
                heard = monotonic()  # rows that keep coming are never cut off
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no answer within {format_duration(limit)}")
