"""Holding a lease, and writing under it."""

import math
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

import psutil
import structlog

from monitor.store import leases
from monitor.store.database import Database, Transaction
from monitor.store.leases import Holder
from monitor.telemetry.pulse import beat

CONTROLLER = "controller"

log = structlog.get_logger()


@dataclass(frozen=True)
class Leadership:
    """One unbroken holding of a lease. What was read in one term cannot be written in the next."""

    database: Database
    name: str
    epoch: int
    resign: Callable[[], None] = field(default=lambda: None, compare=False)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Raises `Fenced` if the lease has changed hands."""
        with self.database.write() as tx:
            leases.fence(tx, self.name, self.epoch)
            yield tx
        beat()

    def confirm(self) -> None:
        """Check the epoch just before acting on the outside world."""
        with self.write():
            pass


class Lease:
    def __init__(
        self,
        database: Database,
        name: str,
        length: timedelta,
        holder: Holder | None = None,
        *,
        quiet: bool = False,
    ) -> None:
        self.name = name
        self.length = length
        self.database = database
        self._me = holder or this_process()
        self._quiet = quiet
        self._epoch: int | None = None
        self._good_until = 0.0
        self._resting_until = 0.0
        self._turn = threading.Lock()

    def leadership(self) -> Leadership | None:
        if (epoch := self._epoch) is None or time.monotonic() > self._good_until:
            return None
        return Leadership(self.database, self.name, epoch, self.step_aside)

    def renew(self) -> None:
        """Extend the lease if it is ours, or take it if it is free."""
        Lease.renew_together([self])

    @staticmethod
    def renew_together(wanted: Iterable["Lease"]) -> None:
        """Renew leases of one database in one transaction."""
        with ExitStack() as turns:
            # Replicas lock the rows in one order, or they could wait for each other.
            ordered = sorted(wanted, key=lambda lease: lease.name)
            for lease in ordered:
                turns.enter_context(lease._turn)
            started = time.monotonic()
            if not (due := [lease for lease in ordered if started >= lease._resting_until]):
                return
            with due[0].database.write() as tx:
                epochs = [lease._extend_or_take(tx) for lease in due]
            for lease, epoch in zip(due, epochs, strict=True):
                lease._hold(epoch, started)

    def release(self, rest: float = math.inf) -> None:
        """Let another have it at once, and do not try for it again for `rest` seconds."""
        with self._turn:
            epoch, self._epoch = self._epoch, None
            self._resting_until = max(self._resting_until, time.monotonic() + rest)
            if epoch is not None:
                with self.database.write() as tx:
                    leases.extend(tx, self.name, epoch, timedelta(0))

    def step_aside(self) -> None:
        """Let another have it, if there is one that wants it."""
        self.release(rest=self.length.total_seconds() / 2)

    def _extend_or_take(self, tx: Transaction) -> int | None:
        if self._epoch is not None and leases.extend(tx, self.name, self._epoch, self.length):
            return self._epoch
        return leases.acquire(tx, self.name, self._me, self.length, self._is_gone)

    def _hold(self, epoch: int | None, since: float) -> None:
        if epoch != self._epoch and not self._quiet:
            log.info("lease taken" if epoch else "lease lost", lease=self.name, epoch=epoch)
        self._epoch, self._good_until = epoch, since + self.length.total_seconds()

    def _is_gone(self, holder: Holder) -> bool:
        """A dead process on this host need not be waited for. A wrong guess is fenced anyway."""
        if holder.host != self._me.host:
            return False
        if holder == self._me:  # we took it, but never heard that the commit went through
            return True
        try:
            process = psutil.Process(holder.pid)
            is_another = abs(process.create_time() - holder.started) > 1
            return is_another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return not psutil.pid_exists(holder.pid)


def this_process() -> Holder:
    process = psutil.Process()
    return Holder(socket.gethostname(), process.pid, process.create_time())
