"""The probe's own thread, which adds up calls per segment and sends them as records."""

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import structlog
import torch
from numpy.typing import NDArray
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Moments, Tally
from monitor.domain.records import UNNAMED, Probed
from monitor.models.moments.readings import LayerReading
from monitor.probe.counts import Counts, Loss
from monitor.probe.cuda import StreamWork
from monitor.probe.served import Weights
from monitor.probe.sinks import Sink
from monitor.records.probe_record import encode_probed

MAX_OPEN_SEGMENTS = 256
MAX_INPUT_BYTES = 8 << 20  # in one record
_QUEUE_BYTES = 64 << 20
_MAX_QUEUED_CALLS = 4096
_SHORT_QUEUE = 16

Sample = dict[str, NDArray[Any]]

log = structlog.get_logger()


@dataclass
class Call:
    """One forward pass of the served model."""

    weights: Weights
    segment: str
    samples: int = 0
    real: Tensor | None = None  # which positions of the samples are not padding
    forwarded: slice | None = None  # the rows of `inputs` among those of the call
    inputs: dict[str, Tensor] = field(default_factory=dict)
    work: StreamWork = field(default_factory=StreamWork)
    readings: list[LayerReading] = field(default_factory=list)


@dataclass
class _OpenRecord:
    weights: Weights
    tally: Tally
    due: float
    inputs: list[Sample] = field(default_factory=list)

    def keep(self, inputs: dict[str, Tensor], most_bytes: int) -> None:
        """Hold those that fit, and that have the shape of the first."""
        arrays = {name: _on_host(name, x) for name, x in inputs.items()}
        for row in range(len(arrays[UNNAMED])):
            sample = {name: np.array(x[row]) for name, x in arrays.items()}
            alike = not self.inputs or _form(sample) == _form(self.inputs[0])
            # The daemon would refuse the whole record, moments included.
            finite = all(np.isfinite(x).all() for x in sample.values())
            if alike and finite and (len(self.inputs) + 1) * _size(sample) <= most_bytes:
                self.inputs.append(sample)


class Reporter:
    def __init__(self, sink: Sink, samples: int, max_age: float, channels: int) -> None:
        self._sink = sink
        self._samples = samples
        self._max_age = max_age
        self._capacity = max(_SHORT_QUEUE, min(_MAX_QUEUED_CALLS, _QUEUE_BYTES // (16 * channels)))
        self._closed = False
        self._input_bytes = MAX_INPUT_BYTES
        self._start()
        # Servers fork their workers after loading the model, and threads do not survive that.
        os.register_at_fork(after_in_child=self._start)

    @property
    def keeps_up(self) -> bool:
        return self._queue.qsize() < _SHORT_QUEUE

    def submit(self, call: Call) -> None:
        if not self.soon(lambda: self._add(call)):
            self.counts.drop(Loss.QUEUE_FULL, call.samples)

    def soon(self, job: Callable[[], None]) -> bool:
        """Run `job` on the reporter's thread, unless too much is waiting. Never blocks."""
        has_room = self._queue.qsize() < self._capacity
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
        self._open: dict[str, _OpenRecord] = {}  # oldest first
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

    def _add(self, call: Call) -> None:
        try:
            self._sink.warm_up()
            call.work.wait()
            tally = _tally(call)
            if (record := self._open.get(call.segment)) and record.weights is call.weights:
                record.tally += tally
            else:
                self._send(call.segment)
                due = time.monotonic() + self._max_age
                record = self._open[call.segment] = _OpenRecord(call.weights, tally, due)
            if call.inputs:
                record.keep(call.inputs, self._input_bytes)
        except Exception as error:
            non_finite = isinstance(error, BadRecord) and error.cause is Cause.NON_FINITE
            self.counts.drop(Loss.NON_FINITE if non_finite else Loss.ERROR, call.samples, error)
            return
        if record.tally.samples >= self._samples:
            self._send(call.segment)

    def _send_due(self) -> None:
        while self._open:
            segment, oldest = next(iter(self._open.items()))
            if oldest.due > time.monotonic() and len(self._open) <= MAX_OPEN_SEGMENTS:
                return
            self._send(segment)

    def _send_all(self) -> None:
        for segment in list(self._open):
            self._send(segment)

    def _send(self, segment: str) -> None:
        if (record := self._open.pop(segment, None)) is None:
            return
        try:
            self._deliver(Probed(record.weights.version, record.tally), record.inputs, segment)
        except Exception as error:
            self.counts.drop(Loss.SEND_FAILED, record.tally.samples, error)
        else:
            self.counts.sent += record.tally.samples

    def _deliver(self, probed: Probed, inputs: list[Sample], segment: str) -> None:
        """Shed inputs until the record is small enough: the moments matter more."""
        try:
            self._sink.send(encode_probed(probed, _stacked(inputs)), segment)
        except BadRecord as refusal:
            if not inputs:
                raise
            log.warning("the drift probe forwards fewer inputs than asked", error=str(refusal))
            fewer = inputs[: len(inputs) // 2]
            self._input_bytes = sum(map(_size, fewer))
            self._deliver(probed, fewer, segment)


def _on_host(name: str, x: Tensor) -> NDArray[Any]:
    """Pixels become floats, or the daemon would preprocess them again."""
    is_exact = x.dtype in (torch.int32, torch.int64) or (x.dtype == torch.bool and name != UNNAMED)
    return (x if is_exact else x.float()).cpu().numpy()


def _form(sample: Sample) -> dict[str, object]:
    return {name: (x.shape, x.dtype) for name, x in sample.items()}


def _size(sample: Sample) -> int:
    return sum(x.nbytes for x in sample.values())


def _stacked(samples: list[Sample]) -> Sample | None:
    if not samples:
        return None
    return {name: np.stack([each[name] for each in samples]) for name in samples[0]}


def _tally(call: Call) -> Tally:
    widths = {reading.layer: reading.mean.shape[1] for reading in call.readings}
    pooled = call.weights.standardiser(widths).measurement(call.readings, rows=1)
    return Tally(
        call.samples, Moments(pooled.layout, pooled.count[0], pooled.mean[0], pooled.var[0])
    )
