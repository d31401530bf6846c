"""Notifications as records in a topic."""

from monitor.config.notifiers import KafkaNotifier
from monitor.domain.messages import Message
from monitor.notify.base import BaseReceiver
from monitor.notify.payload import encode_message
from monitor.outbound.kafka.writer import TopicWriter


class KafkaReceiver(BaseReceiver):
    def __init__(self, settings: KafkaNotifier) -> None:
        self._writer = TopicWriter(settings, settings.topic, settings.timeout)

    def send(self, message: Message) -> None:
        # Keyed by stream, so that a stream's messages stay in order.
        headers = {"id": message.id, "type": message.event}
        self._writer.write(message.stream, encode_message(message), headers)

    def close(self) -> None:
        self._writer.close()
