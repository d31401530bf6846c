"""Whose fault a failed pass is, decided by trying inputs that the model has taken before.

An exception's type is only a hint: networks refuse a shape with any of them, and raise the same
ones when they are broken themselves.
"""

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor

from monitor.domain.errors import BadRecord, Cause, ModelError

T = TypeVar("T")


class FaultAttribution:
    def __init__(self, model: str) -> None:
        self._model = model
        self._accepted: Tensor | None = None  # the smallest pass so far

    def run(self, measure: Callable[[Tensor], T], x: Tensor) -> T:
        """Until a pass has succeeded, an error stands as it was raised."""
        accepted = self._accepted
        try:
            result = measure(x)
        except (BadRecord, ModelError):
            if accepted is None:
                raise
            return self._retry(measure, x, accepted)
        if accepted is None or x.numel() < accepted.numel():
            self._accepted = x
        return result

    def _retry(self, measure: Callable[[Tensor], T], x: Tensor, accepted: Tensor) -> T:
        try:
            measure(accepted)
        except BadRecord as error:
            problem = f"model {self._model} fails on inputs that it took before: {error}"
            raise ModelError(problem) from error
        try:
            return measure(x)
        except ModelError as error:
            detail = f"on samples of shape {list(x.shape[1:])}, {error}"
            raise BadRecord(Cause.WRONG_SHAPE, detail) from error
