"""The top-level `retention:`."""

from datetime import timedelta

from monitor.config.base import Duration, Settings


class RetentionSettings(Settings):
    windows: Duration = timedelta(days=30)
