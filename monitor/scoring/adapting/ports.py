"""What adaptation asks of a model. The adapter fits this by shape."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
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

    @property
    def trainable(self) -> bool:
        """Whether `distil` and `fine_tune` can be used."""

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Changes:
        """Make each movable layer with a count in `expected` see these inputs as expected."""

    def classify(self, changes: Changes, batches: Sequence[Batch]) -> Floats:
        """Log-probabilities. Raises `ModelError` unless the model is a classifier."""

    def moments(self, batches: Sequence[Batch]) -> Moments:
        """The parent's."""

    def centred(self, changes: Changes, moments: Moments) -> Changes:
        """The same function, with running statistics at the changed model's own `moments`."""

    def features(self, changes: Changes, batches: Sequence[Batch]) -> Floats | None:
        """What the last dense layer takes, a row for each sample. None if it has no such layer."""

    def head(self, changes: Changes) -> Floats:
        """Once there are `features`: that layer's weights for each class, ending in the bias."""

    def with_head(self, changes: Changes, rows: Floats) -> Changes:
        """The same changes, and such rows for the head."""

    def images(self, batches: Sequence[Batch], most_values: int) -> NDArray[np.float32] | None:
        """The first samples as the network takes them, if they are NCHW images of one size."""

    def distil(
        self, starts: Sequence[Changes], clean: Batch, shifted: Batch, seconds: float
    ) -> Changes:
        """Teach the normalisation layers to make of `shifted` what the parent makes of `clean`.

        A small network's convolutions learn too. It goes on from the best of `starts`. Raises
        `ModelError`.
        """

    def fine_tune(self, start: Changes, batches: Sequence[Batch], seconds: float) -> Changes:
        """Train the normalisation layers and the head on labelled samples. Raises `ModelError`."""
