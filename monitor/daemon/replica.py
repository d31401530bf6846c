"""What both ways of running have in common: the database, the leases and the workers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Protocol

import structlog

from monitor.config.root import Config
from monitor.config.stream.sources import DirectorySourceSettings, SourceSettings
from monitor.controller.swapping.edits import register_stream, take_up_edits, wanted_model
from monitor.controller.tasks.runner import Claims
from monitor.controller.upkeep.calibration import calibrate_from_reference
from monitor.daemon.assembly import assemble
from monitor.daemon.resources import release_compute_threads
from monitor.daemon.scheduler import Scheduler
from monitor.domain.errors import ModelError, Unavailable
from monitor.domain.health import LoopKind
from monitor.domain.records import labels_of
from monitor.health.pulses import Health
from monitor.records.labels import read_labels
from monitor.runtime.clock import utc_now
from monitor.runtime.lease import CONTROLLER, Lease
from monitor.runtime.ports import Source
from monitor.runtime.stream import Stream
from monitor.sources.directory.deadline import in_time
from monitor.sources.opening import open_source
from monitor.store import intake
from monitor.store.upkeep.migrate import open_database
from monitor.telemetry.metrics import Metrics
from monitor.telemetry.pulse import Pulse
from monitor.worker.inputs import Worker
from monitor.worker.labels import LabelWorker

log = structlog.get_logger()


class Reader(Protocol):
    def step(self, *, until_idle: bool = False) -> bool: ...

    def close(self) -> None: ...


class Replica:
    def __init__(self, config: Config, stopping: Event) -> None:
        self.stopping = stopping
        self.metrics, self.health = Metrics(), Health(config.stall_timeout)
        self.database = open_database(config.database.get_secret_value())
        self.setup = assemble(config, self.database)
        for stream in self.setup.streams.values():
            self._prepare(stream)
        release_compute_threads()
        self.scheduler = Scheduler(self.metrics, self.health, stopping)
        self.lease = Lease(self.database, CONTROLLER, config.lease)
        self.claims = Claims(self.database, config.lease)
        self.directories: dict[str, Lease] = {}

    def readers(self) -> dict[str, tuple[Reader, Pulse]]:
        """A worker for each stream, and one for each source of labels."""
        readers: dict[str, tuple[Reader, Pulse]] = {}
        for name, settings in self.setup.config.streams.items():
            opening = self._opener(name, settings.source, name)
            pulse = self.health.watch(name, LoopKind.INPUTS, name)
            current = partial(self._stream, name)
            worker = Worker(self.database, current, opening, self.metrics, pulse, self.stopping)
            readers[name] = (worker, pulse)
            if settings.labels and settings.labels.source:
                source = self._opener(labels_of(name), settings.labels.source, name)()
                pulse = self.health.watch(labels_of(name), LoopKind.LABELS, name)
                labeller = LabelWorker(
                    self.database,
                    name,
                    settings,
                    source,
                    partial(self._labels_in, name),
                    self.metrics,
                    pulse,
                )
                readers[labels_of(name)] = (labeller, pulse)
        return readers

    def _labels_in(self, stream: str, data: bytes) -> dict[str, list[int]]:
        return read_labels(data, self._stream(stream).decoding.class_names)

    def step_aside(self, stream: str) -> None:
        """Let a replica that has the stream's model take what this one holds, if there is one."""
        for lease in filter(None, (self.lease, self.directories.get(stream))):
            with suppress(Unavailable):
                lease.step_aside()

    def close(self, patience: float) -> bool:
        """Returns whether every job has ended."""
        self.stopping.set()
        ended = self.scheduler.stop(patience)
        for lease in (self.lease, *self.directories.values()):
            with suppress(Unavailable):
                lease.release()
        self.setup.close()
        self.database.close()
        return ended

    def _stream(self, name: str) -> Stream:
        return self.setup.streams[name]

    def _prepare(self, stream: Stream) -> None:
        state = register_stream(self.database, stream, utc_now())
        name = wanted_model(stream, state)
        calibrate_from_reference(self.database, stream, name, utc_now())
        with suppress(ModelError):  # the worker reports it, and waits
            scorers = stream.scorers
            scorer = scorers.get(name) if name == state.model else scorers.candidate(name)
            scorer.estimator  # noqa: B018 - a model that cannot have one is refused now
            take_up_edits(self.database, stream, utc_now())

    def _opener(self, name: str, source: SourceSettings, stream: str) -> Callable[[], Source]:
        if isinstance(source, DirectorySourceSettings):
            self._make_first_directory(name, source)
            lease = Lease(self.database, f"directory {name}", self.setup.config.lease)
            self.directories[name] = lease
            self.scheduler.keep_renewed(lease, together="directories")

        def owns() -> bool:
            return self.directories[name].leadership() is not None

        return partial(open_source, name, source, self.setup.config.streams[stream].records, owns)

    def _make_first_directory(self, name: str, source: DirectorySourceSettings) -> None:
        """Later on, a missing directory is an outage: a volume that is not mounted, perhaps."""
        with self.database.read() as tx:
            is_new = not intake.counts(tx, name).records
        if is_new:
            with suppress(OSError, Unavailable):
                in_time(source.path, source.path.mkdir)
                log.warning("created the source's directory", stream=name, path=str(source.path))
