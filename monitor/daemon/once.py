"""`run --until-idle`: read to the end, decide, and exit."""

import time
from contextlib import ExitStack, closing, suppress
from threading import Event

import structlog

from monitor.config.root import Config
from monitor.controller.jobs import Controller
from monitor.controller.swapping.edits import take_up_edits
from monitor.daemon.replica import Reader, Replica
from monitor.domain.errors import Fenced, Unavailable
from monitor.domain.health import Obstacle
from monitor.domain.swaps import Phase
from monitor.health.facts import health_of
from monitor.runtime.clock import utc_now
from monitor.runtime.lease import Leadership, Lease
from monitor.store import swaps

OUTAGE_SECONDS = 20
"""A daemon waits out any outage, but a job that is meant to end gives up after this long."""

_LEASE_LENGTHS = 3

log = structlog.get_logger()


def run_until_idle(config: Config, stopping: Event) -> None:
    replica = Replica(config, stopping)
    try:
        controller = Controller(replica.setup, replica.claims, replica.metrics)
        _take_up_changed_models(replica, controller)
        with ExitStack() as stack:
            readers = {
                n: stack.enter_context(closing(r)) for n, (r, _) in replica.readers().items()
            }
            for lease in replica.directories.values():
                _await(lease, stopping)
            for reader in readers.values():
                _drain(reader, stopping)
        if leadership := _lead(replica):
            controller.settle(leadership, stopping)
            _warn_of_blindness(replica)
    finally:
        replica.close(patience=0)


def _warn_of_blindness(replica: Replica) -> None:
    with replica.database.read() as tx:
        healths = health_of(tx, replica.setup.config.streams)
    for name, health in healths.items():
        for problem in health.problems:
            if problem.cause is not Obstacle.NO_DAEMON:
                log.warning("not watched", stream=name, reason=problem.text)


def _take_up_changed_models(replica: Replica, controller: Controller) -> None:
    """A stored swap, or new weights, must be active before the workers score anything."""

    def finish_swap(name: str) -> None:
        with replica.database.read() as tx:
            if not any(swap.phase is Phase.APPLYING for swap in swaps.unfinished(tx, name)):
                return
        while (leadership := _lead(replica)) and controller.streams[name].apply(leadership):
            pass

    for name, stream in replica.setup.streams.items():
        finish_swap(name)
        if stream.settings.swap.publish and (leadership := _lead(replica)):
            controller.streams[name].servers.run(leadership)
            finish_swap(name)
        take_up_edits(replica.database, stream, utc_now())
        finish_swap(name)


def _drain(reader: Reader, stopping: Event) -> None:
    worked_at = time.monotonic()
    while not stopping.is_set():
        try:
            with suppress(Fenced):
                if reader.step(until_idle=True):
                    return
            worked_at = time.monotonic()
        except Unavailable:
            if time.monotonic() - worked_at > OUTAGE_SECONDS:
                raise
            stopping.wait(1)


def _lead(replica: Replica) -> Leadership | None:
    if replica.lease.leadership() is None:
        replica.scheduler.keep_renewed(replica.lease)
    return _await(replica.lease, replica.stopping)


def _await(lease: Lease, stopping: Event) -> Leadership | None:
    """None if a stop is asked for first."""
    deadline = time.monotonic() + _LEASE_LENGTHS * lease.length.total_seconds()
    while not stopping.is_set():
        if leadership := lease.leadership():
            return leadership
        if time.monotonic() > deadline:
            raise Unavailable(f"a running replica holds the {lease.name} lease, and does this work")
        stopping.wait(0.1)
    return None
