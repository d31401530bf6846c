"""A Kafka topic read again, outside the consumer group."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime

from kafka.errors import KafkaError, KafkaTimeoutError, OffsetOutOfRangeError

from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.records import Position, Record, SourceId
from monitor.outbound.kafka.client import explain
from monitor.sources.kafka.consumer import Consumer, is_same_topic

STALL_S = 30
READ_THROUGH = 32  # unwanted records that are cheaper to read than to seek past
DISORDER = 256  # a time range has ended after this many later records in a row


class KafkaArchive:
    """For one job, in one thread. It connects once, since that costs more than reading a window."""

    def __init__(self, settings: KafkaSourceSettings, max_size: int) -> None:
        self._settings = settings
        self._max_size = max_size
        self._consumer: Consumer | None = None
        self._topic: SourceId | None = None

    def read(self, positions: Sequence[Position]) -> Iterator[Record]:
        """Yield by partition, then by offset."""
        wanted = defaultdict(set)
        for position in positions:
            wanted[position.partition].add(position.offset)
        with self._connect() as (consumer, kept):
            for partition in sorted(wanted.keys() & kept.keys()):
                for run in _runs(sorted(o for o in wanted[partition] if o in kept[partition])):
                    records = _scan(consumer, partition, run)
                    yield from (r for r in records if r.position.offset in wanted[partition])

    def between(self, since: datetime | None, until: datetime | None) -> Iterator[Record]:
        """Yield by partition, then by offset."""
        with self._connect() as (consumer, kept):
            for partition, offsets in kept.items():
                later = 0
                for record in _scan(
                    consumer, partition, _from(consumer, partition, offsets, since)
                ):
                    later = later + 1 if until and record.time >= until else 0
                    if later >= DISORDER:
                        break
                    if not later and (since is None or record.time >= since):
                        yield record

    def newest_time(self) -> datetime | None:
        with self._connect() as (consumer, kept):
            times = [_last_time(consumer, partition, kept[partition]) for partition in kept]
        return max(filter(None, times), default=None)

    def recognises(self, known: SourceId) -> bool:
        with self._connect():
            return self._topic is not None and is_same_topic(self._topic, known)

    def describe(self) -> str:
        """Raises `ConfigError` for what a job would take for an outage."""
        with self._opened() as (_, kept):
            partitions, records = len(kept), sum(map(len, kept.values()))
        return (
            f"Kafka topic {self._settings.topic}, {partitions} partition{'s' * (partitions != 1)}, "
            f"about {records:,} record{'s' * (records != 1)}"
        )

    def close(self) -> None:
        consumer, self._consumer, self._topic = self._consumer, None, None
        if consumer:
            consumer.close()

    @contextmanager
    def _connect(self) -> Iterator[tuple[Consumer, dict[int, range]]]:
        try:
            with self._opened() as opened:
                yield opened
        except ConfigError as error:
            self.close()
            raise Unavailable(str(error)) from None

    @contextmanager
    def _opened(self) -> Iterator[tuple[Consumer, dict[int, range]]]:
        """A consumer, and the offsets that each partition still holds."""
        try:
            consumer = self._consumer = self._consumer or Consumer(
                self._settings, self._max_size, fetch_max_wait_ms=20, retry_backoff_ms=20
            )
            self._topic = self._topic or consumer.identify()
            partitions = list(range(self._topic.partitions))
            first, last = consumer.beginnings(partitions), consumer.ends(partitions)
            yield consumer, {p: range(first[p], last[p]) for p in partitions}
        except KafkaError as error:
            self.close()
            raise explain(error, self._settings) from None


def describe_topic(settings: KafkaSourceSettings) -> str:
    with closing(KafkaArchive(settings, max_size=0)) as archive:
        return archive.describe()


def _runs(offsets: list[int]) -> list[range]:
    runs: list[range] = []
    for offset in offsets:
        near = runs and offset - runs[-1].stop <= READ_THROUGH
        runs.append(range(runs.pop().start if near else offset, offset + 1))
    return runs


def _from(consumer: Consumer, partition: int, offsets: range, since: datetime | None) -> range:
    if since is None:
        return offsets
    key, milliseconds = consumer.key(partition), max(int(1000 * since.timestamp()), 0)
    found = consumer.client.offsets_for_times({key: milliseconds}, 1000 * STALL_S)[key]
    return range(found.offset if found else offsets.stop, offsets.stop)


def _last_time(consumer: Consumer, partition: int, offsets: range) -> datetime | None:
    """The last offsets may be transaction markers, or records that were aborted."""
    for length in (1, 4, 64, 4096):
        times = (record.time for record in _scan(consumer, partition, offsets[-length:]))
        if newest := max(times, default=None):
            return newest
    return None


def _scan(consumer: Consumer, partition: int, offsets: range) -> Iterator[Record]:
    key, position = consumer.key(partition), offsets.start
    consumer.client.assign([key])
    consumer.client.seek(key, position)
    while position < offsets.stop:
        deadline, records = time.monotonic() + STALL_S, []
        while consumer.position(partition) == position:
            if time.monotonic() > deadline:
                raise KafkaTimeoutError
            try:
                records = consumer.fetch(0.05)
            except OffsetOutOfRangeError:  # retention got here first
                beginning = consumer.beginnings([partition])[partition]
                consumer.client.seek(key, beginning if beginning > position else offsets.stop)
        position = consumer.position(partition)
        yield from (record for record in records if record.position.offset < offsets.stop)
