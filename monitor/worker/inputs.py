"""A worker turns one stream's records into stored windows, and decides nothing."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import structlog

from monitor.domain.assignment import Assignment
from monitor.domain.errors import ConfigError, ModelError
from monitor.domain.records import Fetched, Record
from monitor.domain.swaps import StreamState
from monitor.health.backlog import BacklogTrend
from monitor.runtime.clock import Clock, utc_now
from monitor.runtime.ports import Source
from monitor.runtime.stream import Stream
from monitor.store import streams
from monitor.store.database import Database, Transaction
from monitor.store.zoo import assignments
from monitor.telemetry.metrics import Metrics
from monitor.telemetry.pulse import Pulse
from monitor.worker.admission import Segments, counted_requests
from monitor.worker.decoding import Decoded, decode_groups, one_ahead
from monitor.worker.models import ModelsInUse
from monitor.worker.partitions import OwnedPartitions
from monitor.worker.windowing import WindowFiller

POLL_SECONDS = 0.25
SAVE_SECONDS = 0.5  # the most work that a crash makes us repeat, besides the record in hand
_IDLE_SECONDS = (5, 30)  # between looks at the stream's state while no record comes; it grows
_BACKLOG_CHECKS = timedelta(seconds=10)
_STRAY_CHECKS = timedelta(seconds=30)

log = structlog.get_logger()


class Worker:
    def __init__(
        self,
        database: Database,
        current: Callable[[], Stream],
        open_source: Callable[[], Source],
        metrics: Metrics,
        pulse: Pulse,
        stopping: Event,
        clock: Clock = utc_now,
    ) -> None:
        self._database, self._current, self._open_source = database, current, open_source
        self._metrics, self._pulse, self._stopping, self._clock = metrics, pulse, stopping, clock
        stream = current()
        self._name = stream.name
        self._segments = Segments(database, stream.name, stream.settings.max_segments)
        self._decoding = ThreadPoolExecutor(1, f"decode-{stream.name}")
        self._owned: OwnedPartitions | None = None
        self._filler: WindowFiller | None = None
        self._adopted_at = self._saved_at = 0.0
        self._busy_at = time.monotonic()
        self._assignment_read_at = clock()
        self._is_saved = True
        self._backlog = BacklogTrend()

    def step(self, *, until_idle: bool = False) -> bool:
        """Poll once and store what that brought. Returns whether the source is drained.

        While more records wait, the results of several polls are stored together.
        After an exception nothing is lost: the next step goes on from the database.
        """
        try:
            return self._step(until_idle)
        except (ModelError, ConfigError):
            self.leave()  # so that replicas which have the model take the partitions
            raise
        except BaseException:
            if self._owned:
                self._owned.forget_unsaved()
            raise

    def leave(self) -> None:
        owned, self._owned, self._filler = self._owned, None, None
        if owned:
            owned.source.close()

    def close(self) -> None:
        self.leave()
        self._decoding.shutdown(cancel_futures=True)

    def _step(self, until_idle: bool) -> bool:
        filler = self._filler or self._adopt()
        if self._owned is None:
            self._owned = OwnedPartitions(
                self._database, self._name, self._open_source(), self._metrics
            )
        owned = self._owned
        fetched = owned.poll(POLL_SECONDS, filler.stream.settings.window.policy)
        self._pulse.partitions = tuple(sorted(owned.claimed))
        is_idle = fetched is not None and not fetched.records and not until_idle
        if not is_idle:
            self._busy_at = time.monotonic()
        if self._is_saved:
            self._saved_at = time.monotonic()  # the wait for records was no work
            if not is_idle or self._is_look_due():
                self._adopt()
        if fetched is not None:
            owned.note_lag_before_scoring(fetched, self._clock())
        if fetched is None or not self._take(owned, fetched.records):
            self._save(owned)
            return False
        filler, now = self._filler or filler, self._clock()
        if until_idle and fetched.drained:
            owned.note_lag({n: fetched.lag.get(n, 0) for n in owned.claimed}, now)
        else:  # more may have arrived during scoring, so only the next poll can say "none"
            owned.note_lag({n: lag for n, lag in fetched.lag.items() if lag}, now)
        for number, partition in owned.claimed.items():
            if until_idle and fetched.drained:
                filler.close_all(partition)
            elif not until_idle and fetched.lag.get(number) == 0:
                filler.close_aged(partition, now)
        is_last = (until_idle and fetched.drained) or self._stopping.is_set()
        if fetched.records and any(fetched.lag.values()) and not is_last:
            self._is_saved = False
        else:
            self._save(owned)
        self._report(fetched, filler.stream)
        return fetched.drained

    def _is_look_due(self) -> bool:
        shortest, longest = _IDLE_SECONDS
        pause = min(max(self._adopted_at - self._busy_at, shortest), longest)
        return time.monotonic() - self._adopted_at > pause

    def _save(self, owned: OwnedPartitions) -> None:
        owned.save(self._clock())
        self._is_saved, self._saved_at = True, time.monotonic()

    def _report(self, fetched: Fetched, stream: Stream) -> None:
        # Sampling keeps a backlog of `when_behind` on purpose, and must get the time to reach it.
        sampling = stream.settings.sampling
        period = _BACKLOG_CHECKS + (2 * sampling.when_behind if sampling else timedelta(0))
        self._backlog.note(len(fetched.records), sum(fetched.lag.values()), self._clock(), period)
        self._pulse.behind_since = self._backlog.behind_since
        if shows_progress(fetched):
            self._pulse.note(None)

    def _take(self, owned: OwnedPartitions, records: Sequence[Record]) -> bool:
        """Returns False if a stop was asked for before the last record."""
        if not records:
            return True
        models = len((self._filler or self._adopt()).models.scorers)
        groups = decode_groups(self._current(), self._beating(records), self._clock(), models)

        def next_group() -> list[Decoded]:
            with self._metrics.stage.labels(self._name, "decode").time():
                return next(groups, [])

        for group in one_ahead(next_group, self._decoding):
            if self._stopping.is_set():
                return False
            self._take_group(owned, group)
            if time.monotonic() - self._saved_at > SAVE_SECONDS:
                self._save(owned)
                self._adopt()
        return True

    def _beating(self, records: Sequence[Record]) -> Iterator[Record]:
        """Decoding a group may fetch hundreds of objects, and each is progress."""
        for record in records:
            yield record
            self._pulse.beat()

    def _take_group(self, owned: OwnedPartitions, group: Sequence[Decoded]) -> None:
        ready = []
        for decoded in group:
            if decoded.error and not decoded.record.settled:
                owned.source.postpone(decoded.record)
            else:
                ready.append(decoded)
        counted = counted_requests(self._database, self._name, ready) | owned.unsaved_requests()
        ready = self._segments.bounded(ready, self._clock())
        partition = owned.claimed[group[0].record.position.partition]
        with self._metrics.stage.labels(self._name, "score").time():
            (self._filler or self._adopt()).take(partition, ready, counted)
        self._pulse.beat()

    def _adopt(self) -> WindowFiller:
        """Take up the active generation, a reload or a new baseline, between records."""
        stream, old = self._current(), self._filler
        earlier = old.models if old and old.stream is stream else None
        with self._database.read() as tx:
            state = streams.get(tx, self._name)
            assignment = self._new_assignment(tx, state, earlier.assignment if earlier else None)
        partitions = list(self._owned.claimed.values()) if self._owned else []
        if old and assignment is None:
            filler = old
        else:
            assert assignment is not None
            filler = WindowFiller(
                stream, ModelsInUse(stream, assignment, earlier), self._pulse.beat
            )
            log.info("scoring", stream=self._name, model=state.model, generation=state.generation)
        if earlier:
            filler.models.refresh()
        for partition in partitions:
            if old and assignment:
                old.close_swapped(partition, assignment)
            filler.close_outdated(partition)
        self._filler, self._adopted_at = filler, time.monotonic()
        return filler

    def _new_assignment(
        self, tx: Transaction, state: StreamState, held: Assignment | None
    ) -> Assignment | None:
        """None if the held one stands. A retired segment leaves it without a new generation."""
        now = self._clock()
        if held and held.stream.generation != state.generation:
            held = None
        if held and (not held.own or now - self._assignment_read_at < _STRAY_CHECKS):
            return None
        found, self._assignment_read_at = assignments.of(tx, state), now
        return None if held and held.own.keys() <= found.own.keys() else found


def shows_progress(fetched: Fetched) -> bool:
    """Whether storing this poll's result proves that a worker can do its work."""
    return bool(fetched.records) or set(fetched.lag.values()) == {0}
