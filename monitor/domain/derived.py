"""Derived models: checkpoints that the daemon made by adapting a manifest model, their parent."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class DerivedModel:
    name: str
    version: str
    parent: str
    parent_version: str
    method: str
    reason: str  # what it was fitted to, and how it was proved
    windows: tuple[int, ...]  # whose inputs it was fitted to
    time: datetime
    weights: str  # the path or URL of its whole checkpoint

    @property
    def number(self) -> str:
        """Its version in a model repository."""
        return version_number(self.time)


def derived_name(parent: str, time: datetime, version: str) -> str:
    """
    >>> derived_name("day", datetime(2030, 6, 3), "9f2c1b77")
    'day-adapted-20300603-9f2c1b'
    """
    return f"{parent}-adapted-{time:%Y%m%d}-{version[:6]}"


def version_number(time: datetime) -> str:
    """Milliseconds since 1970: never used twice, and above any that a person gives."""
    return str(round(time.timestamp() * 1000))
