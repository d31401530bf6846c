"""`run`: the daemon, until it is told to stop."""

import os
import time
from contextlib import closing
from pathlib import Path
from threading import Thread

import structlog

from monitor.api.app import create_app
from monitor.api.context import ApiContext
from monitor.api.server import Server
from monitor.config.root import Config
from monitor.controller.jobs import Controller, Setup
from monitor.daemon.reloading import reload
from monitor.daemon.replica import Reader, Replica
from monitor.daemon.resources import release_free_memory
from monitor.daemon.signals import Signals
from monitor.domain.errors import ModelError, MonitorError
from monitor.health.gauges import StoredGauges
from monitor.health.pulses import Pulse
from monitor.runtime.retries import Retries
from monitor.telemetry import systemd

_TICK_SECONDS = 0.2
_TRIM_SECONDS = 10
_WORKER_PATIENCE = 25  # seconds; Kubernetes waits 30
_JOB_PATIENCE = 3

log = structlog.get_logger()


class Daemon:
    def __init__(self, path: Path, config: Config, signals: Signals) -> None:
        self._path, self._signals = path, signals
        self._replica = Replica(config, signals.stop)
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
        backend = ApiContext(
            replica.database,
            config,
            lambda stream: replica.setup.streams[stream].scorers.zoo.entries,
            replica.health,
            replica.metrics.registry,
        )
        return Server(create_app(backend), config().http)

    def _start(self) -> None:
        replica = self._replica
        replica.scheduler.keep_renewed(replica.lease)
        replica.scheduler.repeat(release_free_memory, _TRIM_SECONDS)
        self._schedule()
        for name, (reader, pulse) in replica.readers().items():
            thread = Thread(target=self._work, args=(name, reader, pulse), name=name, daemon=True)
            thread.start()
            self._workers.append(thread)

    def _schedule(self) -> None:
        replica = self._replica
        replica.scheduler.schedule(replica.lease, Controller(replica.setup, replica.metrics).jobs())

    def _work(self, name: str, reader: Reader, pulse: Pulse) -> None:
        retries = Retries(f"worker {name}", self._replica.metrics)
        lease_seconds = self._replica.lease.length.total_seconds()
        patience, able_at = 2 * lease_seconds, time.monotonic()
        with closing(reader):
            while not self._signals.stop.wait(min(retries.wait, _TICK_SECONDS)):
                pulse.beat()
                if not retries.wait:
                    retries.attempt(reader.step)
                    pulse.problem = retries.problem
                if not isinstance(retries.error, ModelError):
                    patience, able_at = 2 * lease_seconds, time.monotonic()
                elif time.monotonic() - able_at > patience:
                    # By now the controller would have taken up new weights. The others may lack
                    # the model too, so each further try comes later.
                    self._replica.step_aside(name)
                    patience, able_at = 2 * patience, time.monotonic()

    def _watch(self) -> None:
        """Feed systemd's watchdog for as long as every worker's loop turns."""
        interval, fed_at, stalled = systemd.watchdog_seconds(), 0.0, list[str]()
        while not self._signals.stop.wait(_TICK_SECONDS):
            before, stalled = stalled, self._replica.health.stalled()
            if stalled and stalled != before:
                log.error("workers have stalled", workers=stalled)
            if interval and not stalled and time.monotonic() - fed_at > interval / 4:
                systemd.notify("WATCHDOG=1")
                fed_at = time.monotonic()
            self._tend_reloads()

    def _tend_reloads(self) -> None:
        if self._reloader and self._reloader.is_alive():
            return
        if self._retired and not self._replica.scheduler.has_outdated_runs():
            self._retired.pop().close()
        if self._signals.reload.is_set():
            self._signals.reload.clear()
            self._reloader = Thread(target=self._reload, name="reload", daemon=True)
            self._reloader.start()

    def _reload(self) -> None:
        replica, metrics = self._replica, self._replica.metrics
        try:
            setup = reload(self._path, replica.setup.config, replica.database)
        except Exception as error:
            unexpected = not isinstance(error, MonitorError)
            log.error(
                "reload refused; the old settings stay", error=str(error), exc_info=unexpected
            )
            metrics.reloads.labels("refused").inc()
            metrics.reload_ok.set(0)
            return
        self._retired.append(replica.setup)
        replica.setup = setup
        self._schedule()
        metrics.reloads.labels("applied").inc()
        metrics.reload_ok.set(1)
        log.info("reloaded")

    def _stop(self) -> bool:
        self._signals.stop.set()
        deadline = time.monotonic() + _WORKER_PATIENCE
        for thread in self._workers:
            thread.join(max(deadline - time.monotonic(), 0))
        jobs_ended = self._replica.close(_JOB_PATIENCE)
        threads = [*self._workers, *filter(None, [self._reloader])]
        return jobs_ended and not any(thread.is_alive() for thread in threads)
