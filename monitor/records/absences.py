"""Noticing a feature or a segment's field that no record has, as when its name is mistyped."""

from collections.abc import Collection

import structlog

from monitor.config.stream.records import DecodeSettings
from monitor.records.naming import field_name

log = structlog.get_logger()


class Absences:
    def __init__(self, settings: DecodeSettings) -> None:
        self._features = set(settings.feature_names)
        self._segment = field_name(settings.segment)
        self._samples = 0

    def note(self, samples: int, filled: Collection[str], has_segment: bool) -> None:
        """`filled` are the features that none of these samples had."""
        self._features.intersection_update(filled)
        if has_segment:
            self._segment = None
        self._samples += samples

    def warn(self, least_samples: int) -> None:
        """Say, once, what the samples so far have all lacked."""
        if (count := self._samples) < least_samples:
            return
        features, segment = self._features.copy(), self._segment
        self._features, self._segment = set(), None
        for name in sorted(features):
            log.warning(
                f"none of {count:,} samples has a value for {name}, so all take its fill; "
                "check its name in records.features"
            )
        if segment:
            log.warning(
                f"none of {count:,} samples has a value for {segment}, so they have no segment; "
                "check records.segment"
            )
