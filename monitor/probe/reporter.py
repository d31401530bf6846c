"""The probe's own thread, which adds up calls per segment and sends them as records."""

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from monitor.domain.errors import BadRecord, Cause
from monitor.probe.counts import Counts, Loss
from monitor.probe.delivery import Delivery
from monitor.probe.reports import OpenRecord, Report
from monitor.probe.sinks import Sink

MAX_OPEN_SEGMENTS = 256
MAX_OPEN_BYTES = 512 << 20  # of samples' rows: enough for that many records of 1,000 classes
_QUEUE_BYTES = 64 << 20
_MAX_QUEUED_CALLS = 4096
_SHORT_QUEUE = 16


class Reportable(Protocol):
    """One call of a served model, as its serving thread hands it over."""

    @property
    def segment(self) -> str: ...

    @property
    def samples(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """About how much it holds while it waits."""

    def report(self) -> Report:
        """Runs on the reporter's thread. An exception costs this call."""


class Reporter:
    def __init__(self, sink: Sink, samples: int, max_age: float) -> None:
        self._sink = sink
        self._samples = samples
        self._max_age = max_age
        self._closed = False
        self._start()
        # Servers fork their workers after loading the model, and threads do not survive that.
        os.register_at_fork(after_in_child=self._start)

    @property
    def keeps_up(self) -> bool:
        return self._queue.qsize() < _SHORT_QUEUE

    def submit(self, call: Reportable) -> None:
        capacity = max(_SHORT_QUEUE, _QUEUE_BYTES // max(call.nbytes, 1))
        if self._queue.qsize() >= capacity or not self.soon(lambda: self._add(call)):
            self.counts.drop(Loss.QUEUE_FULL, call.samples)

    def soon(self, job: Callable[[], None]) -> bool:
        """Run `job` on the reporter's thread, unless too much is waiting. Never blocks."""
        has_room = self._queue.qsize() < _MAX_QUEUED_CALLS
        if has_room:
            self._queue.put(job)
        return has_room

    def flush(self, timeout: float) -> bool:
        if not self._thread.is_alive():
            return True
        done = threading.Event()
        self._queue.put(self._send_all)
        self._queue.put(done.set)
        return done.wait(timeout)

    def close(self, timeout: float) -> None:
        self._closed = True
        self._queue.put(None)
        self._thread.join(timeout)

    def _start(self) -> None:
        if self._closed:
            return
        self.counts = Counts()
        self._sink.forget()
        self._delivery = Delivery(self._sink, self.counts)
        self._open: dict[str, OpenRecord] = {}  # oldest first
        self._held = 0
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="drift-probe", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while job := self._next_job():
            job()
            self._send_due()
            with suppress(Exception):  # a broken log must not end the reporting
                self.counts.report()
        self._send_all()
        self.counts.report()
        self._sink.close()

    def _next_job(self) -> Callable[[], None] | None:
        oldest = next(iter(self._open.values()), None)
        wait = min(1.0, oldest.due - time.monotonic()) if oldest else 1.0
        try:
            return self._queue.get(timeout=max(0.0, wait))
        except queue.Empty:
            return self._send_due

    def _add(self, call: Reportable) -> None:
        try:
            self._sink.warm_up()
            report = call.report()
            if (record := self._open.get(call.segment)) and record.takes(report.probed):
                self._held -= record.size
                record.add(report.probed)
            else:
                self._send(call.segment)
                due = time.monotonic() + self._max_age
                record = self._open[call.segment] = OpenRecord(report.probed, due)
            self._held += record.size
            record.keep(report.inputs, self._delivery.input_bytes)
        except Exception as error:
            non_finite = isinstance(error, BadRecord) and error.cause is Cause.NON_FINITE
            self.counts.drop(Loss.NON_FINITE if non_finite else Loss.ERROR, call.samples, error)
            return
        if record.tally.samples >= self._samples:
            self._send(call.segment)

    def _send_due(self) -> None:
        while self._open:
            segment, oldest = next(iter(self._open.items()))
            has_room = len(self._open) <= MAX_OPEN_SEGMENTS and self._held <= MAX_OPEN_BYTES
            if has_room and oldest.due > time.monotonic():
                return
            self._send(segment)

    def _send_all(self) -> None:
        for segment in list(self._open):
            self._send(segment)

    def _send(self, segment: str) -> None:
        if record := self._open.pop(segment, None):
            self._held -= record.size
            self._delivery.send(record.whole(), record.inputs, segment)
