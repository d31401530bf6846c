"""Publishing swaps to a compacted topic, which keeps each stream's latest for ever."""

from contextlib import closing
from datetime import timedelta

import structlog
from kafka import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError, TopicAuthorizationFailedError

from monitor.config.targets import KafkaPublish
from monitor.domain.decisions import Activation
from monitor.domain.errors import Unavailable
from monitor.outbound.kafka import TopicWriter
from monitor.serving.published import encode_swap

log = structlog.get_logger()

TIMEOUT = timedelta(seconds=10)


class TopicPublisher:
    def __init__(self, settings: KafkaPublish) -> None:
        self._topic = settings.topic
        self._writer = TopicWriter(settings, settings.topic, TIMEOUT)

    def publish(self, activation: Activation) -> None:
        # Swaps are rare. Asking each time keeps a broker from re-creating a deleted topic with
        # its own defaults, and closing leaves no connection to go stale.
        self._ensure_topic()
        with closing(self._writer):
            self._writer.write(activation.stream, encode_swap(activation), {})

    def close(self) -> None:
        self._writer.close()

    def _ensure_topic(self) -> None:
        wanted = {"num_partitions": 1, "configs": {"cleanup.policy": "compact"}}
        try:
            with closing(KafkaAdminClient(**self._writer.options())) as admin:
                if self._topic not in admin.list_topics():
                    admin.create_topics({self._topic: wanted}, wait_for_metadata=True)
                    log.info("created a compacted topic", topic=self._topic)
        except TopicAlreadyExistsError:
            pass
        except TopicAuthorizationFailedError:
            raise Unavailable(
                f"Kafka topic {self._topic}: we may not create it; "
                "create it with cleanup.policy=compact and allow us to write to it"
            ) from None
        except (KafkaError, OSError) as error:
            raise Unavailable(f"Kafka topic {self._topic}: {error}") from None
