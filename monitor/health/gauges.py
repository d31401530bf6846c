"""Prometheus gauges of what the database says. They are the same on every replica."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from datetime import datetime, timedelta
from itertools import islice

import structlog
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from monitor.config.root import Config
from monitor.config.stream.settings import StreamSettings
from monitor.domain.alerts import AlertState, Builtin
from monitor.domain.health import HealthState
from monitor.domain.messages import notifier_destination, publish_destination
from monitor.domain.swaps import StreamState, SwapState
from monitor.health.facts import health_of
from monitor.health.status import StreamStatus, stream_status
from monitor.runtime.clock import utc_now
from monitor.runtime.lease import CONTROLLER
from monitor.store import leases, streams, windows
from monitor.store.charts import latest, listings
from monitor.store.database import Database, Transaction
from monitor.telemetry.metrics import PREFIX

MAX_SEGMENTS = 100
MAX_LAYERS = 256
PATIENCE_SECONDS = 3.0
"""A database that hangs must not cost the scrape, which would hide `database_up` too."""

_RECENT = timedelta(hours=1)
_LATE_SECONDS = 120  # how long a reading that missed its scrape is good for

_GAUGES = {
    "database_up": ("1 if the database answers.", ()),
    "controller_present": ("1 while some replica holds the controller's lease.", ()),
    "stream_healthy": ("0 while the stream's health is failing.", ("stream",)),
    "stream_problem": ("1 for each cause of that.", ("stream", "cause")),
    "drift": (
        "Drift of the segment's last full window, or run of smaller ones.",
        ("stream", "segment"),
    ),
    "signal": ("The other signals of that window.", ("stream", "segment", "signal")),
    "layer_drift": ("Drift of each layer in the newest full window.", ("stream", "layer")),
    "active_model_info": ("The active model.", ("stream", "model", "version")),
    "model_segments": ("Segments that have this model, not the default.", ("stream", "model")),
    "generation": ("The generation of the last activation.", ("stream",)),
    "pinned": ("1 while the model is pinned.", ("stream",)),
    "baseline_current": ("1 if the active model has a current baseline.", ("stream",)),
    "alerts": ("Unresolved alerts.", ("stream", "rule", "severity", "state")),
    "swaps": ("Stored decisions.", ("stream", "state")),
    "swap_awaiting_approval": ("1 while a swap waits for an operator.", ("stream",)),
    "consumer_lag": ("Unread records.", ("stream",)),
    "last_record_timestamp_seconds": (
        "When a record was last read, or else when the stream first ran.",
        ("stream",),
    ),
    "last_window_timestamp_seconds": ("The time of the newest window.", ("stream",)),
    "segments": ("Segments seen lately.", ("stream",)),
    "outbox_messages": ("Messages waiting for delivery.", ("destination",)),
    "outbox_oldest_timestamp_seconds": ("When the oldest of them was queued.", ("destination",)),
}

Sample = tuple[str, tuple[str, ...], float | datetime | None]  # gauge, labels, value if known

log = structlog.get_logger()


class StoredGauges(Collector):
    def __init__(self, database: Database, config: Callable[[], Config]) -> None:
        self._database, self._config = database, config
        self._lock = threading.Lock()
        self._reading: Future[list[Sample]] | None = None
        self._unserved: tuple[float, list[Sample]] | None = None  # with when its reading ended

    def describe(self) -> list[GaugeMetricFamily]:
        """Lets a registry take this collector without asking the database."""
        return list(_families().values())

    def collect(self) -> list[GaugeMetricFamily]:
        try:
            samples = self._timely_samples()
        except Exception as error:
            log.warning("gauges not read", error=str(error) or "the database is slow")
            samples = [("database_up", (), 0)]
        self._unserved = None
        families = _families()
        for name, labels, value in samples:
            if value is not None:
                number = value.timestamp() if isinstance(value, datetime) else value
                families[name].add_metric(labels, number)
        return [family for family in families.values() if family.samples]

    def _timely_samples(self) -> list[Sample]:
        """If readings are slow but end, each scrape gets the one that missed the scrape before.

        Otherwise an overloaded host would have no gauges just when its streams are failing.
        """
        try:
            return self._start_reading().result(PATIENCE_SECONDS)
        except TimeoutError:
            if (late := self._unserved) and time.monotonic() - late[0] < _LATE_SECONDS:
                return late[1]
            raise

    def _start_reading(self) -> Future[list[Sample]]:
        """Scrapes share a reading under way, so that a hung database holds only one thread."""
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = Future()
                threading.Thread(target=self._read, args=(self._reading,), daemon=True).start()
            return self._reading

    def _read(self, reading: Future[list[Sample]]) -> None:
        try:
            with self._database.read() as tx:
                samples = list(_samples(tx, self._config()))
        except Exception as error:
            reading.set_exception(error)
        else:
            self._unserved = time.monotonic(), samples
            reading.set_result(samples)


def _families() -> dict[str, GaugeMetricFamily]:
    return {
        name: GaugeMetricFamily(f"{PREFIX}_{name}", text, labels=labels)
        for name, (text, labels) in _GAUGES.items()
    }


def _samples(tx: Transaction, config: Config) -> Iterator[Sample]:
    yield "database_up", (), 1
    yield "controller_present", (), leases.holder(tx, CONTROLLER) is not None
    healths = health_of(tx, config.streams)
    for name, settings in config.streams.items():
        status = stream_status(tx, name, settings, utc_now(), healths[name])
        yield from _of_status(status, streams.find(tx, name))
        yield from _of_windows(tx, status, settings)
        yield from _of_events(tx, name, settings)
    yield from _of_outbox(tx, config)


def _of_status(status: StreamStatus, state: StreamState | None) -> Iterator[Sample]:
    stream = (status.stream,)
    yield "stream_healthy", stream, status.health is not HealthState.FAILING
    for cause in sorted({problem.cause for problem in status.problems if problem.has_lasted}):
        yield "stream_problem", (*stream, cause.value), 1
    yield "active_model_info", (*stream, status.active_model, status.model_version or ""), 1
    for model, count in Counter(status.segment_models.values()).items():
        yield "model_segments", (*stream, model), count
    yield "generation", stream, status.generation
    yield "pinned", stream, status.pinned
    yield "baseline_current", stream, status.baseline == "current"
    yield "swap_awaiting_approval", stream, status.awaiting_approval is not None
    yield "consumer_lag", stream, status.lag
    # A rule on silence needs a series even for a stream that has never had a record.
    silent_since = status.last_read_at or (state.created_at if state else None)
    yield "last_record_timestamp_seconds", stream, silent_since
    yield "last_window_timestamp_seconds", stream, status.last_window_at
    yield "segments", stream, status.segments


def _of_windows(
    tx: Transaction, status: StreamStatus, settings: StreamSettings
) -> Iterator[Sample]:
    """Segments that fell silent long before the others have no gauges, rather than stale ones.

    That goes by when windows were stored, since each producer's clock is wrong in its own way.
    """
    stream, policy = status.stream, settings.window.policy
    period = max(_RECENT, 2 * policy.max_age)
    full = latest.full_windows(tx, stream, period, policy.min_samples)
    merged = latest.merged_readings(tx, stream, period)
    found = {row.segment: row for row in sorted([*full, *merged], key=lambda row: row.id)}.values()
    for row in sorted(found, key=lambda row: (-(row.drift or 0), row.segment))[:MAX_SEGMENTS]:
        yield "drift", (stream, row.segment), row.drift
        for signal, value in row.signals.items():
            yield "signal", (stream, row.segment, signal), value
    for window in windows.by_id(tx, sorted(row.id for row in full)[-1:]):
        for layer, value in islice(window.scores.layers.items(), MAX_LAYERS):
            yield "layer_drift", (stream, layer), value


def _of_events(tx: Transaction, stream: str, settings: StreamSettings) -> Iterator[Sample]:
    rules = [(rule.name, rule.severity) for rule in settings.rules]
    quiet = {
        (rule, severity, state.value): 0
        for rule, severity in (*rules, *((name.value, "warning") for name in Builtin))
        for state in (AlertState.PENDING, AlertState.FIRING)
    }
    for labels, count in (quiet | latest.alert_counts(tx, stream)).items():
        yield "alerts", (stream, *labels), count
    swaps = latest.swap_counts(tx, stream)
    for state in SwapState:
        yield "swaps", (stream, state.value), swaps.get(state, 0)


def _of_outbox(tx: Transaction, config: Config) -> Iterator[Sample]:
    """Destinations that have left the config have no gauges: nothing could clear their alert."""
    publishers = (publish_destination(name) for name, s in config.streams.items() if s.swap.publish)
    counts = dict.fromkeys((*map(notifier_destination, config.notifiers), *publishers), 0)
    for backlog in listings.backlogs(tx):
        if backlog.destination in counts:
            counts[backlog.destination] = backlog.messages
            yield "outbox_oldest_timestamp_seconds", (backlog.destination,), backlog.oldest
    for destination, count in counts.items():
        yield "outbox_messages", (destination,), count
