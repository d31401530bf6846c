"""The observer that takes the moments of one forward pass."""

import math

from torch import Tensor

from monitor.models.layers import Tap
from monitor.models.readings import Reading
from monitor.models.runner import Interrupt
from monitor.models.truncation import truncated_moments


class Done(Interrupt):
    """The last scored layer has been read, and the output is not wanted."""


class SamplesMixed(Interrupt):
    """A layer's first axis is not the sample, so its moments cannot be told apart."""


class Recorder:
    def __init__(self, samples: int, rank_ratio: float, last_call: int | None) -> None:
        self._samples = samples
        self._rank_ratio = rank_ratio
        self._last_call = last_call
        self.readings: list[Reading] = []

    def __call__(self, tap: Tap, x: Tensor) -> None:
        if self._samples > 1 and len(x) != self._samples:
            raise SamplesMixed
        if x.numel():
            moments = truncated_moments(x, self._rank_ratio)
            self.readings.append(Reading(tap.name, math.prod(x.shape[2:]), *moments))
        if len(self.readings) == self._last_call:
            raise Done
