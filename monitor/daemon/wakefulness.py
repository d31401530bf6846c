"""How often each stream's jobs should run. Idle streams then cost next to nothing."""

import time
from collections.abc import Hashable
from enum import Enum, auto

from monitor.controller.jobs import Job
from monitor.runtime.lease import Lease
from monitor.store.health import activity
from monitor.store.work import tasks

_AWAKE_SECONDS = 5
"""One job's work leads to another's, so all of a stream's stay awake for a while after any."""

_DOZING_SECONDS, _ASLEEP_SECONDS = 10, 60


class Alertness(Enum):
    AWAKE = auto()  # something has happened lately, in any process
    DOZING = auto()  # only the clock can bring work, to an alert or a swap that is still open
    ASLEEP = auto()

    def interval(self, job: Job) -> float:
        """Seconds between the job's runs."""
        if self is Alertness.AWAKE or not job.rests:
            return job.seconds
        return max(job.seconds, _DOZING_SECONDS if self is Alertness.DOZING else _ASLEEP_SECONDS)


class Wakefulness:
    """`None` stands for the jobs of no single stream, which the outbox wakes."""

    def __init__(self) -> None:
        self._stamps: dict[str, Hashable] = {}
        self._woken_at: dict[str | None, float] = {}

    def wake(self, stream: str | None) -> None:
        self._woken_at[stream] = time.monotonic()

    def look(self, lease: Lease) -> dict[str | None, Alertness]:
        """The streams that are not asleep. Only tasks wake them in a replica without the lease."""
        leadership = lease.leadership()
        with lease.database.read() as tx:
            found = activity.by_stream(tx) if leadership else {}
            for name in () if leadership else tasks.streams_waiting(tx):
                self.wake(name)
        for name, now in found.items():
            stamp = (leadership, now.stamp)
            if now.has_work or stamp != self._stamps.get(name):
                self._stamps[name] = stamp
                self.wake(name)
            if now.has_messages:
                self.wake(None)
        since = time.monotonic() - _AWAKE_SECONDS
        awake = {name: Alertness.AWAKE for name, at in list(self._woken_at.items()) if at > since}
        return {name: Alertness.DOZING for name, now in found.items() if now.is_unsettled} | awake
