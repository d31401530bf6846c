"""From a stream's `publish` settings to its publisher."""

from monitor.config.stream.targets import PublishSettings
from monitor.serving.file import FilePublisher
from monitor.serving.topic import TopicPublisher


def open_publisher(settings: PublishSettings) -> FilePublisher | TopicPublisher:
    """Makes no connection and writes nothing."""
    match settings.type:
        case "file":
            return FilePublisher(settings.path)
        case "kafka":
            return TopicPublisher(settings)
