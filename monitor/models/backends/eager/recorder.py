"""The observer that takes the moments of one forward pass."""

import math

from torch import Tensor

from monitor.models.backends.eager.layers import Tap
from monitor.models.backends.eager.readings import LayerReading
from monitor.models.backends.eager.runner import Interrupt
from monitor.models.backends.eager.truncation import truncated_moments


class Done(Interrupt):
    """The last scored layer has been read, and the output is not wanted."""


class SamplesMixed(Interrupt):
    """A layer's first axis is not the sample, so its moments cannot be told apart."""


class Recorder:
    def __init__(
        self, samples: int | None, rank_ratio: float = 1.0, stop_after: int | None = None
    ) -> None:
        """`samples` is what each layer's first axis must be, if anything.

        With `stop_after`, the pass ends once that many layers have been read.
        """
        self._samples = samples
        self._rank_ratio = rank_ratio
        self._stop_after = stop_after
        self.widths: dict[str, int] = {}
        self.readings: list[LayerReading] = []

    def __call__(self, tap: Tap, x: Tensor) -> None:
        if self._samples not in (None, len(x)):
            raise SamplesMixed
        if x.numel():
            moments = truncated_moments(x, self._rank_ratio, tap.centred)
            self.readings.append(LayerReading(tap.name, math.prod(x.shape[2:]), *moments))
            self.widths[tap.name] = x.shape[1]
        if len(self.widths) == self._stop_after:
            raise Done
