"""Whose fault a failed pass is, decided by trying inputs that the model has taken before.

An exception's type is only a hint: networks refuse a shape with any of them, and raise the same
ones when they are broken themselves.
"""

from collections.abc import Callable
from typing import TypeVar

from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.models.inputs.feed import Feed

T = TypeVar("T")


class FaultAttribution:
    def __init__(self, model: str) -> None:
        self._model = model
        self._accepted: Feed | None = None  # the smallest pass so far

    def run(self, measure: Callable[[Feed], T], feed: Feed) -> T:
        """Until a pass has succeeded, an error stands as it was raised."""
        accepted = self._accepted
        try:
            result = measure(feed)
        except (BadRecord, ModelError):
            if accepted is None:
                raise
            return self._retry(measure, feed, accepted)
        if accepted is None or feed.size < accepted.size:
            self._accepted = feed
        return result

    def _retry(self, measure: Callable[[Feed], T], feed: Feed, accepted: Feed) -> T:
        try:
            measure(accepted)
        except BadRecord as error:
            problem = f"model {self._model} fails on inputs that it took before: {error}"
            raise ModelError(problem) from error
        try:
            return measure(feed)
        except ModelError as error:
            detail = f"on {feed}, {error}"
            raise BadRecord(Cause.WRONG_SHAPE, detail) from error
