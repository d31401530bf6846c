"""Opening a stream's source. Kafka's client is imported only when it is needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import DirectorySourceSettings, SourceSettings
from monitor.sources.directory.folder import list_files
from monitor.sources.directory.source import DirectoryArchive, DirectorySource

if TYPE_CHECKING:
    from monitor.sources.kafka.archive import KafkaArchive
    from monitor.sources.kafka.source import KafkaSource


def open_source(
    stream: str, settings: SourceSettings, decoding: DecodeSettings, owns: Callable[[], bool]
) -> "DirectorySource | KafkaSource":
    """Connects at the first poll. `owns` says whether this replica may read a directory."""
    if isinstance(settings, DirectorySourceSettings):
        return DirectorySource(settings, decoding.max_size, owns)
    from monitor.sources.kafka.source import KafkaSource

    return KafkaSource(stream, settings, decoding.max_size)


def open_archive(
    settings: SourceSettings, decoding: DecodeSettings
) -> "DirectoryArchive | KafkaArchive":
    """Connects at the first read."""
    if isinstance(settings, DirectorySourceSettings):
        return DirectoryArchive(settings, decoding.max_size)
    from monitor.sources.kafka.archive import KafkaArchive

    return KafkaArchive(settings, decoding.max_size)


def check_source(settings: SourceSettings) -> str:
    """Reach the source and describe it in a line. Raises `Unavailable` or `ConfigError`."""
    if isinstance(settings, DirectorySourceSettings):
        count = len(list_files(settings.path).files)
        return f"directory {settings.path}, {count:,} file{'s' * (count != 1)}"
    from monitor.sources.kafka.archive import describe_topic

    return describe_topic(settings)
