"""Opening a stream's source. Kafka's client is imported only when it is needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from monitor.config.decoding import DecodeSettings
from monitor.config.sources import DirectorySourceSettings, SourceSettings
from monitor.stream.directory import DirectoryArchive, DirectorySource
from monitor.stream.folder import list_files

if TYPE_CHECKING:
    from monitor.stream.kafka_archive import KafkaArchive
    from monitor.stream.kafka_source import KafkaSource


def open_source(
    stream: str, settings: SourceSettings, decoding: DecodeSettings, owns: Callable[[], bool]
) -> "DirectorySource | KafkaSource":
    """Connects at the first poll. `owns` says whether this replica may read a directory."""
    if isinstance(settings, DirectorySourceSettings):
        return DirectorySource(settings, decoding.max_size, owns)
    from monitor.stream.kafka_source import KafkaSource

    return KafkaSource(stream, settings, decoding.max_size)


def open_archive(
    settings: SourceSettings, decoding: DecodeSettings
) -> "DirectoryArchive | KafkaArchive":
    """Connects at the first read."""
    if isinstance(settings, DirectorySourceSettings):
        return DirectoryArchive(settings, decoding.max_size)
    from monitor.stream.kafka_archive import KafkaArchive

    return KafkaArchive(settings, decoding.max_size)


def check_source(settings: SourceSettings) -> str:
    """Reach the source and describe it in a line. Raises `Unavailable` or `ConfigError`."""
    if isinstance(settings, DirectorySourceSettings):
        count = len(list_files(settings.path).files)
        return f"directory {settings.path}, {count:,} file{'s' * (count != 1)}"
    from monitor.stream.kafka_archive import describe_topic

    return describe_topic(settings)
