"""Publishing records to a Kafka topic."""

from typing import Any

from kafka.errors import (
    KafkaError,
    KafkaTimeoutError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
)

from monitor.config.stream.records import DecodeSettings, FieldOrigin
from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import BadRecord, Cause, Unavailable
from monitor.outbound.kafka.client import Producer, connect, explain
from monitor.records.formats.content import check_size
from monitor.records.naming import check_sendable

UNCONFIRMED_BYTES = 16 << 20
UNCONFIRMED_RECORDS = 1000
DELIVERY_TIMEOUT_S = 60


class KafkaSender:
    def __init__(self, settings: KafkaSourceSettings, decoding: DecodeSettings) -> None:
        self._settings = settings
        self._decoding = decoding
        self._unconfirmed: list[tuple[str, int, Any]] = []
        self._unconfirmed_bytes = 0
        self._producer = connect(
            Producer,
            settings,
            max_request_size=decoding.max_size + (1 << 20),
            max_block_ms=10_000,
            delivery_timeout_ms=1000 * DELIVERY_TIMEOUT_S,
        )

    def send(
        self, value: bytes, *, name: str, segment: str | None = None, id: str | None = None
    ) -> None:
        decoding, topic = self._decoding, self._settings.topic
        check_size(name, len(value), decoding.max_size)
        check_sendable(segment, id, decoding)
        headers = [
            (origin.header if isinstance(origin, FieldOrigin) else default, _encode(text))
            for default, origin, text in (
                ("segment", decoding.segment, segment),
                ("id", decoding.id, id),
            )
            if text
        ]
        # As the key, a segment stays in one partition, and so in order.
        key = id if decoding.id == "key" else segment
        try:
            sent = self._producer.send(topic, value, _encode(key) if key else None, headers)
        except KafkaTimeoutError:
            raise Unavailable(f"Kafka does not answer for topic {topic}; does it exist?") from None
        except KafkaError as error:
            self.flush()  # one refused record stops the producer, and is the real cause
            raise explain(error, self._settings) from None
        self._unconfirmed.append((name, len(value), sent))
        self._unconfirmed_bytes += len(value)
        crowded = len(self._unconfirmed) >= UNCONFIRMED_RECORDS
        if crowded or self._unconfirmed_bytes >= UNCONFIRMED_BYTES:
            self.flush()

    def flush(self) -> None:
        unconfirmed, self._unconfirmed, self._unconfirmed_bytes = self._unconfirmed, [], 0
        for name, size, sent in unconfirmed:
            try:
                sent.get(DELIVERY_TIMEOUT_S + 5)
            except (MessageSizeTooLargeError, RecordListTooLargeError):
                raise BadRecord(
                    Cause.OVERSIZED,
                    f"{name}: Kafka refuses a record of {size:,} bytes; raise the topic's "
                    "max.message.bytes, or lower records.max_size so that files are split",
                ) from None
            except KafkaError as error:
                raise explain(error, self._settings) from None

    def close(self) -> None:
        self._producer.close(timeout=2)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
