"""`run`: the daemon, until it is told to stop."""

import os
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from threading import Thread

import structlog

from monitor.api.app import create_app
from monitor.api.context import ApiContext
from monitor.api.server import Server
from monitor.config.root import Config
from monitor.controller.jobs import Controller, Setup
from monitor.daemon.heartbeat import Heartbeat
from monitor.daemon.reading import keep_reading
from monitor.daemon.reloading import reload
from monitor.daemon.replica import Replica
from monitor.daemon.resources import release_free_memory
from monitor.daemon.scheduler import RENEWALS_PER_LEASE
from monitor.daemon.signals import Signals
from monitor.domain.errors import MonitorError
from monitor.domain.health import ReloadReport
from monitor.health.gauges import StoredGauges
from monitor.telemetry import systemd
from monitor.telemetry.pulse import Pulse

_TICK_SECONDS = 0.5
_TRIM_SECONDS = 10
_WORKER_PATIENCE = 25  # seconds; Kubernetes waits 30
_JOB_PATIENCE = 3
_HEARTBEAT = "heartbeat"

log = structlog.get_logger()


class Daemon:
    def __init__(self, path: Path, config: Config, signals: Signals) -> None:
        self._path, self._signals = path, signals
        self._replica = replica = Replica(config, signals.stop)
        self._heartbeat = Heartbeat(
            replica.database, replica.health, config.lease, lambda: replica.setup.destinations
        )
        self._pulse = replica.health.watch("main", vital=True)
        self._pulse.starting = True
        self._workers: list[Thread] = []
        self._reloader: Thread | None = None
        self._retired: list[Setup] = []

    def run(self) -> None:
        replica = self._replica
        server = self._server()
        try:
            server.start()
            self._start()
            log.info("started", dashboard=server.url, streams=list(replica.setup.streams))
            systemd.notify("READY=1")
            self._watch()
            log.info("stopping")
            systemd.notify("STOPPING=1")
        finally:
            ended = self._stop()
            server.stop()
        if not ended:
            # Python would wait for those threads, and whatever they were doing is resumed later.
            log.warning("left unfinished work for the next start")
            os._exit(0)

    def _server(self) -> Server:
        replica = self._replica

        def config() -> Config:
            return replica.setup.config

        replica.metrics.registry.register(StoredGauges(replica.database, config))
        replica.metrics.leader.set_function(lambda: replica.lease.leadership() is not None)
        replica.metrics.ready.set_function(lambda: not replica.health.problems())
        context = ApiContext(
            replica.database,
            config,
            lambda stream: replica.setup.streams[stream].scorers.zoo.entries,
            replica.health,
            replica.metrics.registry,
            lambda stream: replica.setup.streams[stream],
        )
        return Server(create_app(context), config().http)

    def _start(self) -> None:
        replica, scheduler = self._replica, self._replica.scheduler
        scheduler.keep_renewed(replica.lease)
        scheduler.repeat("release memory", release_free_memory, _TRIM_SECONDS)
        readers = replica.readers()
        self._pulse.beat()  # starting the server and taking the leases was progress
        self._heartbeat.send()
        seconds = replica.lease.length.total_seconds() / RENEWALS_PER_LEASE
        scheduler.repeat(_HEARTBEAT, self._heartbeat.send, seconds)
        scheduler.repeat("claims", lambda: replica.claims.renew(replica.health.hung()), seconds)
        self._schedule()
        for name, (reader, pulse) in readers.items():
            work = partial(keep_reading, replica, reader, pulse)
            self._workers.append(thread := Thread(target=work, name=name, daemon=True))
            thread.start()

    def _schedule(self) -> None:
        replica = self._replica
        controller = Controller(replica.setup, replica.claims, replica.metrics)
        replica.scheduler.schedule(replica.lease, controller.jobs())
        # A standby stays ready while streams fail, so it can show why, and replace the controller.
        watch = controller.health
        replica.health.streams = lambda: watch.verdicts if replica.lease.leadership() else {}

    def _watch(self) -> None:
        """Pass news of the loops on, and feed systemd's watchdog while the vital ones turn."""
        health, interval = self._replica.health, systemd.watchdog_seconds()
        fed_at, silent = 0.0, list[Pulse]()
        self._pulse.note(None)
        while not self._signals.stop.wait(_TICK_SECONDS):
            self._pulse.beat()
            before, silent = silent, health.silent()
            for pulse in set(silent).difference(before):
                log.error("stalled", loop=pulse.name, at=_stack_of(pulse))
            if interval and time.monotonic() - fed_at > interval / 4 and not health.stalled():
                systemd.notify("WATCHDOG=1")
                fed_at = time.monotonic()
            if self._heartbeat.has_news:
                self._replica.scheduler.hasten(_HEARTBEAT)
            self._tend_reloads()

    def _tend_reloads(self) -> None:
        if self._reloader and self._reloader.is_alive():
            return
        if self._retired and not self._replica.scheduler.has_outdated_runs():
            self._retired.pop().close()
        asked = self._heartbeat.reloads_asked
        if self._signals.reload.is_set() or asked != self._heartbeat.reload.request:
            self._signals.reload.clear()
            self._reloader = Thread(target=self._answer, args=(asked,), name="reload", daemon=True)
            self._reloader.start()

    def _answer(self, asked: int) -> None:
        health = self._replica.health
        with health.watch("reload").turn():
            self._heartbeat.reload = self._reload(asked)
        health.forget("reload")

    def _reload(self, asked: int) -> ReloadReport:
        replica, metrics = self._replica, self._replica.metrics
        try:
            setup, needs_restart = reload(self._path, replica.setup, replica.database)
        except Exception as error:
            unexpected = not isinstance(error, MonitorError)
            log.error(
                "reload refused; the old settings stay", error=str(error), exc_info=unexpected
            )
            metrics.reloads.labels("refused").inc()
            metrics.reload_ok.set(0)
            return ReloadReport(asked, str(error) or type(error).__name__)
        self._retired.append(replica.setup)
        replica.setup = setup
        self._schedule()
        metrics.reloads.labels("applied").inc()
        metrics.reload_ok.set(1)
        if needs_restart:
            log.warning("some changes need a restart", keys=needs_restart)
        log.info("reloaded")
        return ReloadReport(asked, None, tuple(needs_restart))

    def _stop(self) -> bool:
        self._signals.stop.set()
        deadline = time.monotonic() + _WORKER_PATIENCE
        for thread in self._workers:
            thread.join(max(deadline - time.monotonic(), 0))
        self._heartbeat.end()
        jobs_ended = self._replica.close(_JOB_PATIENCE)
        threads = [*self._workers, *filter(None, [self._reloader])]
        return jobs_ended and not any(thread.is_alive() for thread in threads)


def _stack_of(pulse: Pulse) -> str | None:
    """Where a stalled loop's thread stands."""
    frame = sys._current_frames().get(pulse.thread or 0)
    return "".join(traceback.format_stack(frame)) if frame else None
