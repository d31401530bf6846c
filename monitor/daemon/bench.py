"""Timing a real worker on a few records that repeat, with a scratch database."""

import io
import itertools
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

import numpy as np

from monitor.controller.swapping.edits import register_stream
from monitor.daemon.checks import made_up_inputs
from monitor.domain.errors import BadRecord, UsageError
from monitor.domain.records import Batch, Cursor, Fetched, Position, Record, SourceId
from monitor.runtime.clock import utc_now
from monitor.runtime.ports import RecordDecoder
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Scorer
from monitor.sources.files import expand, split_records
from monitor.store import intake
from monitor.store.upkeep.migrate import open_database
from monitor.telemetry.metrics import PREFIX, Metrics
from monitor.telemetry.pulse import Pulse
from monitor.worker.inputs import SAVE_SECONDS, Worker

STAGES = ("decode", "score", "store")
_MOST_RECORDS = 64
_MOST_BYTES = 128 << 20
_MADE_UP_SAMPLES = 16


@dataclass(frozen=True)
class Timing:
    samples_per_second: float
    records_per_second: float
    stage_seconds: Mapping[str, float]  # of each second; decoding overlaps the others


def example_records(stream: Stream, scorer: Scorer, files: Sequence[Path]) -> list[bytes]:
    """From the files, or else the source, or else noise of a shape that the model takes."""
    decoding = stream.settings.records
    if files:
        return _some(
            v for path in expand(files) for v in split_records(path, decoding.max_size, decoding)
        )
    with closing(stream.open_archive()) as archive:
        if found := _some(record.value for record in archive.between(None, None)):
            return found
    for batch in made_up_inputs(stream, scorer, _MADE_UP_SAMPLES):
        with suppress(BadRecord):
            next(scorer.measure([batch]))
            np.save(file := io.BytesIO(), np.asarray(batch.inputs))
            return [file.getvalue()]
    raise UsageError("the source is empty and the model's input shape is unknown; name a FILE")


def time_worker(stream: Stream, model: str, values: Sequence[bytes], seconds: float) -> Timing:
    settings = stream.settings.model_copy(update={"model": model, "sampling": None})
    stream = replace(stream, settings=settings, decoder=_CountingRepeats(stream.decoder))
    metrics, source = Metrics(), _Carousel(values)
    with tempfile.TemporaryDirectory() as folder:
        database = open_database(f"sqlite:///{folder}/bench.db")
        worker = Worker(database, lambda: stream, lambda: source, metrics, Pulse(), Event())

        def totals() -> list[float]:
            with database.read() as tx:
                counts = intake.counts(tx, stream.name)
            if counts.records and not counts.samples:
                rejection = next(intake.rejected(database, [stream.name], None, None), None)
                raise UsageError(rejection["detail"] if rejection else "the records hold no inputs")
            spent = (_stage_seconds(metrics, stream.name, stage) for stage in STAGES)
            return [time.monotonic(), counts.samples, counts.records, *spent]

        with closing(database), closing(worker):
            register_stream(database, stream, utc_now())
            worker.step()  # claims the partition
            worker.step()  # warms the model up
            before = totals()
            while time.monotonic() - before[0] < seconds:
                worker.step()
            elapsed, *gained = (late - early for early, late in zip(before, totals(), strict=True))
    samples, records, *stages = (each / elapsed for each in gained)
    return Timing(samples, records, dict(zip(STAGES, stages, strict=True)))


class _Carousel:
    """An endless backlog. Polls grow until each is worth a transaction, as a real one's are."""

    def __init__(self, values: Sequence[bytes]) -> None:
        self._records = enumerate(itertools.cycle(values))
        self._per_poll = len(values)
        self._polled_at: float | None = None

    def poll(self, timeout: float) -> Fetched:
        last, self._polled_at = self._polled_at, time.monotonic()
        if last is None:
            return Fetched(assigned=frozenset({0}))
        if self._polled_at - last < SAVE_SECONDS:
            self._per_poll *= 2
        taken, now = itertools.islice(self._records, self._per_poll), utc_now()
        return Fetched([Record(Position(0, offset), now, value) for offset, value in taken])

    def recognises(self, known: SourceId) -> bool:
        return False

    def seek(self, partition: int, cursor: Cursor) -> None:
        """There is no position to go back to."""

    def postpone(self, record: Record) -> None:
        """Every record is settled."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        """No lag tool is watching."""

    def close(self) -> None:
        """Nothing is open."""


@dataclass(frozen=True)
class _CountingRepeats:
    decoder: RecordDecoder

    def decode(self, record: Record) -> Batch | None:
        batch = self.decoder.decode(record)
        return None if batch is None else replace(batch, repeat_key=None)


def _some(values: Iterable[bytes]) -> list[bytes]:
    kept: list[bytes] = []
    for value in values:
        kept.append(value)
        if len(kept) >= _MOST_RECORDS or sum(map(len, kept)) >= _MOST_BYTES:
            break
    return kept


def _stage_seconds(metrics: Metrics, stream: str, stage: str) -> float:
    labels = {"stream": stream, "stage": stage}
    return metrics.registry.get_sample_value(f"{PREFIX}_stage_seconds_sum", labels) or 0.0
