"""Which streams' jobs should run at their full pace. Idle streams then cost next to nothing."""

import time
from collections.abc import Hashable

from monitor.runtime.lease import Leadership
from monitor.store.health import activity

_AWAKE_SECONDS = 5
"""One job's work leads to another's, so all of a stream's stay awake for a while after any."""


class Wakefulness:
    """`None` stands for the jobs of no single stream, which the outbox wakes."""

    def __init__(self) -> None:
        self._stamps: dict[str, Hashable] = {}
        self._woken_at: dict[str | None, float] = {}

    def wake(self, stream: str | None) -> None:
        self._woken_at[stream] = time.monotonic()

    def look(self, leadership: Leadership | None) -> set[str | None]:
        """The streams in which something has happened lately, in any process."""
        if leadership is None:
            return set()
        with leadership.database.read() as tx:
            found = activity.by_stream(tx)
        for name, now in found.items():
            stamp = (leadership.epoch, now.stamp)
            if now.has_windows or stamp != self._stamps.get(name):
                self._stamps[name] = stamp
                self.wake(name)
            if now.has_messages:
                self.wake(None)
        since = time.monotonic() - _AWAKE_SECONDS
        return {name for name, at in list(self._woken_at.items()) if at > since}
