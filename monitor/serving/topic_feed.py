"""Reading published swaps back from their topic."""

from contextlib import suppress
from time import monotonic

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError, TopicAuthorizationFailedError

from monitor.config.stream.targets import KafkaPublish
from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused, Unavailable
from monitor.outbound.kafka.client import connect
from monitor.outbound.kafka.topics import look_up
from monitor.outbound.kafka.writer import as_outage
from monitor.serving.published import decode_swap, later

TIMEOUT_MS = 10_000


class TopicFeed:
    """Reads the whole topic outside any group, since every server must see every swap."""

    def __init__(self, settings: KafkaPublish) -> None:
        self._settings = settings
        self._consumer: KafkaConsumer | None = None
        self._topic_id: str | None = None

    def read(self, stream: str) -> Activation | None:
        """The highest generation among the stream's swaps that are new since the last call."""
        topic = self._settings.topic
        try:
            with as_outage(self._settings, topic), suppress(TopicAuthorizationFailedError):
                return self._catch_up(self._consumer or self._connect(), stream)
            raise Refused(f"topic {topic}: this user may not read it; grant it Read")
        except (Unavailable, Refused):
            self.close()  # start again from the beginning, so that no swap is lost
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
        known, self._topic_id = self._topic_id, facts.topic_id
        if known not in (None, facts.topic_id):
            self.close()  # the consumer's positions are those of a topic that was deleted
            return self._catch_up(self._connect(), stream)
        partitions = {TopicPartition(topic, each) for each in range(facts.partitions)}
        if partitions != consumer.assignment():
            consumer.assign(list(partitions))
        ends = consumer.end_offsets(list(partitions), TIMEOUT_MS)
        deadline = monotonic() + TIMEOUT_MS / 1000
        latest = None
        while any((consumer.position(each, TIMEOUT_MS) or 0) < end for each, end in ends.items()):
            if monotonic() > deadline:
                raise KafkaTimeoutError("its records did not arrive")
            for records in consumer.poll(timeout_ms=500).values():
                for record in records:
                    swap = decode_swap(record.value or b"")
                    if swap is not None and swap.stream == stream:
                        latest = later(latest, swap)
        return latest
