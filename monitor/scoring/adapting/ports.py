"""What adaptation asks of a model. The adapter fits this by shape."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from monitor.domain.moments import Floats, Moments
from monitor.domain.records import Batch

Changes = Mapping[str, NDArray[Any]]
"""The tensors that differ from the parent's, by name."""


class Draft(Protocol):
    """Tries changes to a model, and leaves the loaded one as it is. For one thread."""

    @property
    def movable(self) -> frozenset[str]:
        """The scored layers that can take up new statistics."""

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Changes:
        """Make each movable layer with a count in `expected` see these inputs as expected."""

    def classify(self, changes: Changes, batches: Sequence[Batch]) -> Floats:
        """Log-probabilities. Raises `ModelError` unless the model is a classifier."""

    def centred(self, changes: Changes, moments: Moments) -> Changes:
        """The same function, with running statistics at the changed model's own `moments`."""
