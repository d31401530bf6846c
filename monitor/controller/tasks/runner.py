"""Claiming tasks and doing them. Every replica does, whether or not it is the controller."""

from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta

from monitor.controller.tasks.answers import answer
from monitor.domain.errors import Fenced, ModelError, Unavailable
from monitor.domain.tasks import Purpose, Task
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership, Lease
from monitor.runtime.stream import Stream
from monitor.store.database import Database
from monitor.store.work import tasks
from monitor.telemetry.metrics import Metrics

_STAGES = {Purpose.SELECTION: "select", Purpose.ESTIMATE: "estimate"}


class Claims:
    """The leases on the tasks that this replica is doing, by the job that does each."""

    def __init__(self, database: Database, length: timedelta) -> None:
        self.database, self._length = database, length
        self._held: dict[str, Lease] = {}

    def take(self, job: str, task: Task) -> Leadership | None:
        (lease := Lease(self.database, task.lease, self._length, quiet=True)).renew()
        if claim := lease.leadership():
            self._held[job] = lease
        return claim

    def renew(self, hung: Collection[str]) -> None:
        """The task of a job that hangs is left to another replica."""
        Lease.renew_together(lease for job, lease in list(self._held.items()) if job not in hung)

    def release(self, job: str) -> None:
        with suppress(Unavailable):  # then it runs out
            self._held.pop(job).release()


class TaskRunner:
    """Does one stream's tasks of some purposes, one at a time."""

    def __init__(
        self,
        name: str,
        stream: Stream,
        purposes: Collection[Purpose],
        claims: Claims,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self.name, self._stream, self._purposes = name, stream, purposes
        self._claims, self._metrics, self._clock = claims, metrics, clock

    def run(self, leadership: Leadership | None) -> bool:
        """Returns whether there was one. The controller takes any, and others only their like."""
        with self._claims.database.read() as tx:
            listed = tasks.listed(tx, self._stream.name, self._purposes)
        waiting = (task for task in listed if task.result is None)
        for task in sorted(waiting, key=lambda task: not task.urgent):
            is_mine = leadership or task.settings == self._stream.digest
            if is_mine and (claim := self._claims.take(self.name, task)):
                try:
                    self._do(claim, task)
                finally:
                    self._claims.release(self.name)
                return True
        return False

    def _do(self, claim: Leadership, task: Task) -> None:
        with claim.database.read() as tx:
            is_open = tasks.is_open(tx, task)
        if not is_open:
            with claim.database.write() as tx:
                tasks.forget_claim(tx, task)
            return
        try:
            with self._metrics.stage.labels(task.stream, _STAGES.get(task.purpose, "trial")).time():
                result = answer(claim, self._stream, task, self._clock)
        except (Fenced, ModelError, Unavailable):
            raise  # another replica, or a later try, may succeed
        except Exception:
            with claim.write() as tx:  # or it would fail ahead of every later task
                tasks.remove(tx, [task])
            raise
        with suppress(Fenced), claim.write() as tx:
            tasks.finish(tx, task, result)
