"""kafka-python's consumer, set up for this job, partly through its private parts."""

from datetime import UTC, datetime
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import CorruptRecordError

from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import Cause, ConfigError
from monitor.domain.records import Position, Record, SourceId
from monitor.outbound.kafka.client import connect
from monitor.outbound.kafka.topics import ANSWER_TIMEOUT_MS, look_up
from monitor.records.formats.content import oversized

POLL_BYTES = 8 << 20
POLL_RECORDS = 512
QUIET_FETCH_WAIT_MS = 4000
QUIET_HEARTBEAT_MS = 3000


def is_same_topic(one: SourceId, other: SourceId) -> bool:
    """Topics have ids from Kafka 2.8 on, so an upgrade of the brokers gives an old topic one."""
    return one.place == other.place and (one.mark == other.mark or not one.mark or not other.mark)


class Consumer:
    """Reads one topic, whose partitions it knows by number. Raises kafka-python's errors."""

    def __init__(self, settings: KafkaSourceSettings, max_size: int, **options: Any) -> None:
        self._topic = settings.topic
        self._max_size = max_size
        self._records_per_poll = 1
        self.client = connect(
            KafkaConsumer,
            settings,
            metrics_enabled=False,
            enable_auto_commit=False,
            auto_offset_reset="none",  # or retention would overtake us unnoticed
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            fetch_max_bytes=POLL_BYTES,
            max_partition_fetch_bytes=POLL_BYTES // 2,
            # A record that cannot be received cannot be rejected either, and would stall us.
            receive_message_max_bytes=(1 << 31) - 1,
            metadata_max_age_ms=10_000,  # added partitions are noticed this soon
            **{"fetch_max_wait_ms": 200} | options,
        )

    def key(self, partition: int) -> Any:
        return TopicPartition(self._topic, partition)

    def identify(self) -> SourceId:
        """Asks the cluster each time."""
        if (facts := look_up(self.client, self._topic)) is None:
            raise ConfigError(
                f"Kafka has no topic {self._topic}; create it, or correct source.topic"
            )
        place = f"topic {self._topic} of cluster {facts.cluster_id}"
        return SourceId(place, facts.topic_id, facts.partitions)

    def beginnings(self, partitions: list[int]) -> dict[int, int]:
        return self._offsets(self.client.beginning_offsets, partitions)

    def ends(self, partitions: list[int]) -> dict[int, int]:
        return self._offsets(self.client.end_offsets, partitions)

    def position(self, partition: int) -> int:
        """The next offset to read. It also moves past transaction markers."""
        offset: int = self.client._subscription.assignment[self.key(partition)].position.offset
        return offset

    def fetch(self, timeout: float, most: int = POLL_RECORDS) -> list[Record]:
        try:
            batches = self.client.poll(1000 * timeout, min(self._records_per_poll, most))
        except CorruptRecordError:
            return [self._skip_unreadable()]
        messages = [message for batch in batches.values() for message in batch]
        if messages:
            # The fetch limits count compressed bytes, so they alone do not bound memory.
            largest = max(len(message.value or b"") for message in messages)
            fitting = min(POLL_BYTES // (largest + 1), 8 * self._records_per_poll, POLL_RECORDS)
            self._records_per_poll = max(fitting, 1)
        now = datetime.now(UTC)
        return [self._record(message, now) for message in messages]

    def set_pace(self, *, is_quiet: bool) -> None:
        """A broker answers a fetch once it has a record, so a long one delays only a seek."""
        usual = self.client.config
        wait, heartbeat = usual["fetch_max_wait_ms"], usual["heartbeat_interval_ms"]
        if is_quiet:
            wait = QUIET_FETCH_WAIT_MS
            heartbeat = min(usual["session_timeout_ms"] // 4, QUIET_HEARTBEAT_MS)
        self.client._fetcher.config["fetch_max_wait_ms"] = wait
        self.client._coordinator.heartbeat.config["heartbeat_interval_ms"] = heartbeat

    def has_coordinator(self) -> bool:
        return self.client._coordinator.coordinator_id is not None

    def go_on_joining(self, timeout: float) -> None:
        """The client forgets a join that new partitions caused, if it outlasts one poll."""
        self.client._coordinator.request_rejoin()
        self.fetch(timeout)

    def close(self, *, leave_group: bool = False) -> None:
        if leave_group:
            # A static member otherwise keeps its partitions until its session times out.
            self.client._coordinator.is_dynamic_member = lambda: True
        self.client.close(autocommit=False, timeout_ms=2000)

    def _offsets(self, ask: Any, partitions: list[int]) -> dict[int, int]:
        found = ask([self.key(partition) for partition in partitions], ANSWER_TIMEOUT_MS)
        return {key.partition: offset for key, offset in found.items()}

    def _record(self, message: Any, now: datetime) -> Record:
        value, fault = message.value or b"", None
        if len(value) > self._max_size:
            fault = Cause.OVERSIZED, str(oversized("the record", len(value), self._max_size))
        seconds = (message.timestamp or 0) / 1000
        return Record(
            Position(message.partition, message.offset),
            datetime.fromtimestamp(seconds, UTC) if 0 < seconds < now.timestamp() else now,
            b"" if fault else value,
            message.key,
            {name.lower(): text for name, text in message.headers if text is not None},
            fault=fault,
        )

    def _skip_unreadable(self) -> Record:
        """Brokers accept records that the client cannot parse, and it does not say which."""
        unparsed = self.client._fetcher._next_partition_records
        partition = unparsed.topic_partition.partition
        position = Position(partition, self.position(partition))
        unparsed.drain()
        self.client.seek(self.key(partition), position.offset + 1)
        problem = "its Kafka batch is corrupt, or has a header whose name is not UTF-8"
        return Record(position, datetime.now(UTC), b"", fault=(Cause.MALFORMED, problem))
