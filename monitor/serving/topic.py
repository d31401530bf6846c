"""Publishing swaps to a compacted topic, which keeps each stream's latest for ever."""

from contextlib import closing, suppress
from datetime import timedelta

import structlog
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, TopicAlreadyExistsError, TopicAuthorizationFailedError

from monitor.config.stream.targets import KafkaPublish
from monitor.domain.decisions import Activation
from monitor.domain.errors import Unavailable
from monitor.outbound.deadline import DeadlineCaller
from monitor.outbound.kafka.client import connect
from monitor.outbound.kafka.writer import TopicWriter, as_outage
from monitor.serving.parts import cut_into_parts
from monitor.serving.published import encode_swap
from monitor.serving.topic_feed import TIMEOUT_MS, TopicFeed

log = structlog.get_logger()

_READ_TIMEOUT = timedelta(seconds=30)
"""kafka-python's consumer waits for metadata without a limit of its own."""


class TopicPublisher:
    """Swaps are rare, so each has a connection of its own and sees to the topic first."""

    def __init__(self, settings: KafkaPublish) -> None:
        self._settings = settings
        self._topic = settings.topic
        self._reader = DeadlineCaller(f"topic {settings.topic}", _READ_TIMEOUT)
        self._feed = TopicFeed(settings)

    def publish(self, activation: Activation) -> None:
        with as_outage(self._settings, self._topic):
            self._ensure_topic()
        writer = TopicWriter(self._settings, self._topic, timedelta(milliseconds=TIMEOUT_MS))
        head, whole = encode_swap(activation)
        with closing(writer):
            for key, part in cut_into_parts(activation.stream, whole or b""):
                writer.write(key, part, {})
            writer.write(activation.stream, head, {})

    def published(self, stream: str) -> Activation | None:
        return self._reader.call(lambda: self._read(stream))

    def close(self) -> None:
        pass

    def _read(self, stream: str) -> Activation | None:
        with closing(self._feed) as feed:
            return feed.read(stream)

    def _ensure_topic(self) -> None:
        """Left to the broker, a new topic would forget its records after a week."""
        admin = connect(KafkaAdminClient, self._settings, request_timeout_ms=TIMEOUT_MS)
        with closing(admin):
            if self._topic in admin.list_topics():
                self._warn_unless_compacted(admin)
            else:
                self._create(admin)

    def _create(self, admin: KafkaAdminClient) -> None:
        wanted = {"num_partitions": 1, "configs": {"cleanup.policy": "compact"}}
        try:
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({self._topic: wanted}, wait_for_metadata=True)
                log.info("created a compacted topic", topic=self._topic)
        except TopicAuthorizationFailedError:
            raise Unavailable(
                "this user may not create it; create it with cleanup.policy=compact, "
                "and let the user write to it"
            ) from None

    def _warn_unless_compacted(self, admin: KafkaAdminClient) -> None:
        resource = ConfigResource("TOPIC", self._topic)
        with suppress(KafkaError, KeyError):  # a user who may write need not be allowed to look
            configs = admin.describe_configs([resource], config_filter="all")
            policy = configs["topic"][self._topic]["cleanup.policy"]["value"]
            if policy != "compact":
                log.warning(
                    "the topic will forget the latest swap; set its cleanup.policy to compact",
                    topic=self._topic,
                    policy=policy,
                )
