"""Reading published swaps back from their topic."""

from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError, TopicAuthorizationFailedError

from monitor.config.stream.targets import KafkaPublish
from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused, Unavailable
from monitor.outbound.kafka.client import connect
from monitor.outbound.kafka.topics import look_up
from monitor.outbound.kafka.writer import as_outage
from monitor.serving.parts import PartJoiner
from monitor.serving.published import decode_swap, later

TIMEOUT_MS = 10_000


@dataclass
class _Bookmark:
    """What has been read of one topic, for one stream."""

    stream: str
    topic_id: str | None
    starts: dict[TopicPartition, int]
    parts: PartJoiner
    positions: dict[TopicPartition, int]
    latest: Activation | None = None

    def take(self, value: bytes) -> None:
        swap = decode_swap(value) or decode_swap(self.parts.add(value) or b"")
        if swap is not None and swap.stream == self.stream:
            self.latest = later(self.latest, swap)


class TopicFeed:
    """Reads the whole topic outside any group, since every server must see every swap.

    It keeps its place when closed: until Kafka compacts them, a fleet's swaps come to gigabytes.
    """

    def __init__(self, settings: KafkaPublish) -> None:
        self._settings = settings
        self._consumer: KafkaConsumer | None = None
        self._bookmark: _Bookmark | None = None

    def read(self, stream: str) -> Activation | None:
        """The highest generation among the stream's swaps that the topic holds."""
        topic = self._settings.topic
        try:
            with as_outage(self._settings, topic), suppress(TopicAuthorizationFailedError):
                return self._catch_up(self._consumer or self._connect(), stream)
            raise Refused(f"topic {topic}: this user may not read it; grant it Read")
        except (Unavailable, Refused):
            self.close()
            raise

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            consumer.close()

    def _connect(self) -> KafkaConsumer:
        self._consumer = connect(
            KafkaConsumer,
            self._settings,
            request_timeout_ms=TIMEOUT_MS,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,  # the broker would not make it compacted
        )
        return self._consumer

    def _catch_up(self, consumer: KafkaConsumer, stream: str) -> Activation | None:
        topic = self._settings.topic
        if (facts := look_up(consumer, topic)) is None:
            return None  # nothing has been published yet
        partitions = [TopicPartition(topic, each) for each in range(facts.partitions)]
        if self._bookmark and self._bookmark.topic_id != facts.topic_id:
            self.close()  # what the consumer knows is of a topic that was deleted
            self._bookmark = None
            return self._catch_up(self._connect(), stream)
        starts = consumer.beginning_offsets(partitions, TIMEOUT_MS)
        ends = consumer.end_offsets(partitions, TIMEOUT_MS)
        mark = self._bookmark
        # What was read may be gone, by retention or an unclean election.
        if (
            mark is None
            or (mark.stream, mark.starts) != (stream, starts)
            or any(position > ends[each] for each, position in mark.positions.items())
        ):
            mark = _Bookmark(stream, facts.topic_id, starts, PartJoiner(stream), dict(starts))
            self._bookmark = mark
        if any(mark.positions[each] < end for each, end in ends.items()):
            _read_on(consumer, mark, ends)
        return mark.latest


def _read_on(consumer: KafkaConsumer, mark: _Bookmark, ends: dict[TopicPartition, int]) -> None:
    consumer.assign(list(ends))
    for partition, position in mark.positions.items():
        consumer.seek(partition, position)
    deadline = monotonic() + TIMEOUT_MS / 1000
    while any(mark.positions[each] < end for each, end in ends.items()):
        if monotonic() > deadline:
            raise KafkaTimeoutError("its records did not arrive")
        for records in consumer.poll(timeout_ms=500).values():
            for record in records:
                mark.take(record.value or b"")
        for each, known in mark.positions.items():
            mark.positions[each] = consumer.position(each, TIMEOUT_MS) or known
