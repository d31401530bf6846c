"""A worker turns one stream's records into stored windows, and decides nothing."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import structlog

from monitor.domain.errors import ConfigError, ModelError
from monitor.domain.records import Record
from monitor.service.admission import Segments, counted_requests
from monitor.service.decoding import Decoded, decode_groups, one_ahead
from monitor.service.health import Pulse
from monitor.service.holdings import Holdings
from monitor.service.ports import Source
from monitor.service.stream import Clock, Stream, utc_now
from monitor.service.tallier import Tallier
from monitor.store import streams
from monitor.store.database import Database
from monitor.telemetry.metrics import Metrics

POLL_SECONDS = 0.25
SAVE_SECONDS = 0.5  # the most work that a crash makes us repeat, besides the record in hand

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
        self._holdings: Holdings | None = None
        self._tallier: Tallier | None = None

    def step(self, *, until_idle: bool = False) -> bool:
        """Poll once and store what that brought. Returns whether the source is drained.

        After an exception nothing is lost: the next step goes on from the database.
        """
        try:
            return self._step(until_idle)
        except (ModelError, ConfigError):
            self.leave()  # so that replicas which have the model take the partitions
            raise
        except BaseException:
            if self._holdings:
                self._holdings.forget_unsaved()
            raise

    def leave(self) -> None:
        holdings, self._holdings, self._tallier = self._holdings, None, None
        if holdings:
            holdings.source.close()

    def close(self) -> None:
        self.leave()
        self._decoding.shutdown(cancel_futures=True)

    def _step(self, until_idle: bool) -> bool:
        tallier = self._tallier or self._adopt()
        if self._holdings is None:
            self._holdings = Holdings(
                self._database, self._name, self._open_source(), self._metrics
            )
        holdings = self._holdings
        fetched = holdings.poll(POLL_SECONDS, tallier.stream.settings.window.policy)
        self._adopt()
        if fetched is None or not self._take(holdings, fetched.records):
            holdings.save(self._clock())
            return False
        tallier, now = self._tallier or tallier, self._clock()
        holdings.note_lag(fetched.lag, now)
        for number, partition in holdings.claimed.items():
            if until_idle and fetched.drained:
                tallier.close_all(partition)
            elif not until_idle and fetched.lag.get(number) == 0:
                tallier.close_aged(partition, now)
        holdings.save(now)
        return fetched.drained

    def _take(self, holdings: Holdings, records: Sequence[Record]) -> bool:
        """Returns False if a stop was asked for before the last record."""
        if not records:
            return True
        groups = decode_groups(self._current(), records, self._clock())

        def next_group() -> list[Decoded]:
            with self._metrics.stage.labels(self._name, "decode").time():
                return next(groups, [])

        saved_at = time.monotonic()
        for group in one_ahead(next_group, self._decoding):
            if self._stopping.is_set():
                return False
            self._take_group(holdings, group)
            if time.monotonic() - saved_at > SAVE_SECONDS:
                holdings.save(self._clock())
                self._adopt()
                saved_at = time.monotonic()
        return True

    def _take_group(self, holdings: Holdings, group: Sequence[Decoded]) -> None:
        ready = []
        for decoded in group:
            if decoded.error and not decoded.record.settled:
                holdings.source.postpone(decoded.record)
            else:
                ready.append(decoded)
        counted = counted_requests(self._database, self._name, ready) | holdings.unsaved_requests()
        ready = self._segments.bounded(ready, self._clock())
        partition = holdings.claimed[group[0].record.position.partition]
        with self._metrics.stage.labels(self._name, "score").time():
            (self._tallier or self._adopt()).take(partition, ready, counted)
        self._pulse.beat()

    def _adopt(self) -> Tallier:
        """Take up the active generation, a reload or a new baseline, between records."""
        stream, old = self._current(), self._tallier
        with self._database.read() as tx:
            state = streams.get(tx, self._name)
        partitions = list(self._holdings.claimed.values()) if self._holdings else []
        if old and (old.stream, old.generation) == (stream, state.generation):
            old.scorer.refresh()
            tallier = old
        else:
            tallier = Tallier(
                stream, stream.active_scorer(state), state.generation, self._pulse.beat
            )
            log.info("scoring", stream=self._name, model=state.model, generation=state.generation)
        for partition in partitions:
            if old and old.generation != state.generation:
                old.close_all(partition)  # while their model's baseline is still at hand
            tallier.close_outdated(partition)
        self._tallier = tallier
        return tallier
