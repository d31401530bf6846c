"""What all serving targets share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from monitor.config.manifest import ModelEntry, Serving
from monitor.config.stream.targets import ServingTarget
from monitor.domain.decisions import Activation, SegmentRoute
from monitor.domain.errors import Refused
from monitor.serving.published import swap_fields

QUICK_CALL = timedelta(seconds=10)
"""The limit of a call that loads no model."""


class BaseTarget(ABC):
    def __init__(self, settings: ServingTarget, entries: Mapping[str, ModelEntry]) -> None:
        self._missing = settings.missing
        self._entries = entries
        self._quick = min(settings.timeout, QUICK_CALL)

    @abstractmethod
    def apply(self, activation: Activation) -> None:
        """Ask the target to serve this model. Harmless when repeated."""

    @abstractmethod
    def confirm(self, activation: Activation) -> bool:
        """Whether the target serves this model now, or True if it has no way to tell.

        It is also asked long after a swap, so it changes nothing and remembers no earlier yes.
        """

    def close(self) -> None:  # noqa: B027
        """Cut short an `apply` that waits in another thread. Most never wait for long."""

    def _serving(self, activation: Activation | SegmentRoute) -> Serving:
        entry = self._entries.get(activation.model)
        if entry is None:
            raise Refused(f"{activation.model} is no longer in the zoo")
        if key := self._missing(entry):
            raise Refused(f"{activation.model} needs {key} in the zoo manifest")
        return entry.serving or Serving()

    def _described(self, activation: Activation) -> dict[str, Any]:
        """The published swap, with each model's names in the serving system."""
        swap = {**swap_fields(activation), "serving": self._serving(activation).model_dump()}
        for route, fields in zip(activation.exceptions, swap.get("exceptions", ()), strict=True):
            # Models that left the zoo together are swapped out one at a time, and serve until then.
            serving = self._serving(route) if route.model in self._entries else Serving()
            fields["serving"] = serving.model_dump()
        return swap

    def _version_within(self, model: str, activation: Activation) -> str:
        """For targets that choose among the numbered versions of one model."""
        serving = self._serving(activation)
        if serving.name not in (None, model):
            raise Refused(f"{activation.model} is a version of {serving.name}, not of {model}")
        version = str(serving.version)
        if not (version.isascii() and version.isdigit()):
            raise Refused(f"{activation.model}: serving.version should be a whole number")
        return str(int(version))


def dig(document: Any, *keys: str) -> Any:
    """A value deep in a server's JSON, or None if the path to it is not there.

    >>> dig({"a": {"b": 1}}, "a", "b"), dig({"a": []}, "a", "b")
    (1, None)
    """
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
