"""The top-level `http:`."""

from monitor.config.base import Settings


class HttpSettings(Settings):
    listen: str = "127.0.0.1:8650"
