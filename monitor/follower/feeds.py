"""Reading published swaps back from a file or a topic."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError
from pydantic import TypeAdapter, ValidationError

from monitor.config.stream.targets import KafkaPublish, PublishSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import ConfigError, Unavailable
from monitor.kafka_client import connect
from monitor.outbound.kafka import as_outage
from monitor.serving.file import read_swap
from monitor.serving.published import decode_swap

_TIMEOUT_MS = 10_000

Published = str | PathLike[str] | Mapping[str, Any]


class FileFeed:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, stream: str) -> Activation | None:
        swap = read_swap(self._path)
        if swap is None and self._path.exists() and (swap := read_swap(self._path)) is None:
            raise Unavailable(f"{self._path} does not hold a published swap")
        if swap is not None and swap.stream != stream:
            raise Unavailable(f"{self._path} belongs to stream {swap.stream}, not {stream}")
        return swap

    def close(self) -> None:
        pass


class TopicFeed:
    """Reads the whole topic outside any group, since every server must see every swap."""

    def __init__(self, settings: KafkaPublish) -> None:
        self._settings = settings
        self._consumer: KafkaConsumer | None = None

    def read(self, stream: str) -> Activation | None:
        """The highest generation among the stream's swaps that are new since the last call."""
        try:
            with as_outage(self._settings, self._settings.topic):
                return self._catch_up(self._consumer or self._connect(), stream)
        except Unavailable:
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
            request_timeout_ms=_TIMEOUT_MS,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,  # the broker would not make it compacted
        )
        return self._consumer

    def _catch_up(self, consumer: KafkaConsumer, stream: str) -> Activation | None:
        topic = self._settings.topic
        partitions = {TopicPartition(topic, each) for each in consumer.partitions_for_topic(topic)}
        if not partitions:
            return None  # nothing has been published yet
        if partitions != consumer.assignment():
            consumer.assign(list(partitions))
        ends = consumer.end_offsets(list(partitions))
        deadline = monotonic() + _TIMEOUT_MS / 1000
        latest = None
        while any((consumer.position(each, _TIMEOUT_MS) or 0) < end for each, end in ends.items()):
            if monotonic() > deadline:
                raise KafkaTimeoutError("its records did not arrive")
            for records in consumer.poll(timeout_ms=500).values():
                for record in records:
                    swap = decode_swap(record.value or b"")
                    if swap is not None and swap.stream == stream:
                        latest = later(latest, swap)
        return latest


def later(known: Activation | None, read: Activation | None) -> Activation | None:
    """The swap to follow: what was just read, unless its generation is lower."""
    if read is None or (known is not None and read.generation < known.generation):
        return known
    return read


def open_feed(published: Published) -> FileFeed | TopicFeed:
    if not isinstance(published, Mapping):
        published = {"type": "file", "path": Path(published)}
    try:
        settings: PublishSettings = TypeAdapter(PublishSettings).validate_python(published)
    except ValidationError as error:
        # pydantic's own text would quote the input, password and all.
        problems = (
            f"{'.'.join(map(str, each['loc'][1:])) or 'type'}: {each['msg']}"
            for each in error.errors()
        )
        raise ConfigError("; ".join(problems)) from None
    return FileFeed(settings.path) if settings.type == "file" else TopicFeed(settings)
