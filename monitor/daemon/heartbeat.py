"""A replica's row in the database: its loops' pulses go in, and requests to reload come out."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from threading import Lock

from monitor.domain.errors import Unavailable
from monitor.domain.health import LoopReport, ReloadReport, ReplicaReport
from monitor.health.pulses import Health
from monitor.runtime.clock import utc_now
from monitor.runtime.lease import this_process
from monitor.store.database import Database
from monitor.store.health import replicas

_FAREWELL_SECONDS = 1


class Heartbeat:
    def __init__(
        self,
        database: Database,
        health: Health,
        good_for: timedelta,
        destinations: Callable[[], Iterable[str]],
    ) -> None:
        self._database, self._health, self._good_for = database, health, good_for
        self._destinations = destinations
        self._me, self._up_since = this_process(), utc_now()
        self._sending, self._ended = Lock(), False
        self._sent: tuple[tuple[LoopReport, ...], ReloadReport] | None = None
        self.reloads_asked = 0
        self.reload = ReloadReport()

    @property
    def has_news(self) -> bool:
        return self._sent != (self._health.reports(), self.reload)

    def send(self) -> None:
        loops, reload = self._sent = self._health.reports(), self.reload
        destinations = tuple(self._destinations())
        report = ReplicaReport(self._up_since, self._health.patience, loops, destinations, reload)
        with self._sending:
            if self._ended:
                return
            with self._database.write() as tx:
                replicas.save(tx, self._me, report, self._good_for)
                live = replicas.live(tx)
        peers = [each for each in live if each.holder != self._me]
        self._health.note_peers([peer.report for peer in peers], self._good_for)
        for me in (each for each in live if each.holder == self._me):
            self.reloads_asked = me.reloads_asked

    def end(self) -> None:
        """Remove the row. If the database is out of reach, it expires instead."""
        self._ended = True
        if self._sending.acquire(timeout=_FAREWELL_SECONDS):
            with suppress(Unavailable), self._database.write() as tx:
                replicas.remove(tx, self._me)
            self._sending.release()
