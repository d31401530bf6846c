"""Writing single records to a topic, each acknowledged within a time limit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from kafka.errors import KafkaError

from monitor.config.stream.sources import KafkaConnection
from monitor.domain.errors import MonitorError, Unavailable
from monitor.outbound.kafka.client import Producer, connect, explain


class TopicWriter:
    """Connects at the first write, so that a broker that is down does not hold up the start."""

    def __init__(self, connection: KafkaConnection, topic: str, timeout: timedelta) -> None:
        self._connection = connection
        self._topic = topic
        self._timeout = timeout
        self._producer: Producer | None = None

    def write(self, key: str, value: bytes, headers: Mapping[str, str]) -> None:
        encoded = [(name, text.encode()) for name, text in headers.items()]
        try:
            with as_outage(self._connection, self._topic):
                sent = self._connected().send(self._topic, value, key.encode(), encoded)
                sent.get(self._timeout.total_seconds())
        except Unavailable:
            # A record left in the producer's buffer could arrive long after it was given up.
            self.close()
            raise

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close(timeout=0)

    def _connected(self) -> Producer:
        if self._producer is None:
            limit = self._timeout // timedelta(milliseconds=1)
            self._producer = connect(Producer, self._connection, max_block_ms=limit)
        return self._producer


@contextmanager
def as_outage(connection: KafkaConnection, topic: str) -> Iterator[None]:
    """Count every failure as passing, even a refused login: what is to be sent must outlast it."""
    try:
        yield
    except KafkaError as error:
        raise Unavailable(f"topic {topic}: {explain(error, connection)}") from None
    except MonitorError as error:
        raise Unavailable(f"topic {topic}: {error}") from None
