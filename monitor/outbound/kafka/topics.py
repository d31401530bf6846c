"""Asking a cluster about one topic, which kafka-python offers only through private parts."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka.errors import TopicAuthorizationFailedError, UnknownTopicOrPartitionError

ANSWER_TIMEOUT_MS = 5000


@dataclass(frozen=True)
class TopicFacts:
    cluster_id: str
    topic_id: str  # empty before Kafka 2.8
    partitions: int


def look_up(consumer: Any, topic: str) -> TopicFacts | None:
    """What the cluster says at this moment, or None if it has no such topic.

    The consumer's own `partitions_for_topic` answers from a cache, or else lists the whole cluster
    with no time-out.
    """
    cluster, manager = consumer._cluster, consumer._manager
    with suppress(UnknownTopicOrPartitionError):
        manager.run(manager.wait_for, cluster.add_topic(topic), ANSWER_TIMEOUT_MS)
    manager.run(manager.wait_for, manager.call_soon(cluster.refresh_metadata), ANSWER_TIMEOUT_MS)
    if topic in cluster.unauthorized_topics:
        raise TopicAuthorizationFailedError(topic)
    if not (partitions := cluster.partitions_for_topic(topic)):
        cluster._topics.discard(topic)  # the client would ask for it ten times a second
        return None
    return TopicFacts(cluster.cluster_id or "", str(cluster.topic_id(topic) or ""), len(partitions))
