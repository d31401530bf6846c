"""Writing single records to a topic, each acknowledged within a time limit."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from monitor.config.sources import KafkaConnection
from monitor.domain.errors import Unavailable
from monitor.kafka_client import client_options


class TopicWriter:
    """Connects at the first write, so that a broker that is down does not hold up the start."""

    def __init__(self, connection: KafkaConnection, topic: str, timeout: timedelta) -> None:
        self._connection = connection
        self._topic = topic
        self._timeout = timeout
        self._producer: KafkaProducer | None = None

    def options(self) -> dict[str, Any]:
        milliseconds = int(self._timeout.total_seconds() * 1000)
        limits = {"bootstrap_timeout_ms": milliseconds, "request_timeout_ms": milliseconds}
        return client_options(self._connection) | limits

    def write(self, key: str, value: bytes, headers: Mapping[str, str]) -> None:
        seconds = self._timeout.total_seconds()
        encoded = [(name, text.encode()) for name, text in headers.items()]
        try:
            if self._producer is None:
                self._producer = KafkaProducer(**self.options(), max_block_ms=seconds * 1000)
            self._producer.send(self._topic, value, key.encode(), encoded).get(seconds)
        except (KafkaError, OSError) as error:
            # A record left in the producer's buffer could arrive long after it was given up.
            self.close()
            raise Unavailable(f"Kafka topic {self._topic}: {error}") from None

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close(timeout=0)
