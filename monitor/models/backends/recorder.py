"""The observer that takes the moments of one forward pass."""

from torch import Tensor

from monitor.models.backends.base import Interrupt, SamplesMixed
from monitor.models.inputs.feed import Feed
from monitor.models.layers import ScoredLayer
from monitor.models.moments.readings import LayerReading, read_layer


class Done(Interrupt):
    """The last scored layer has been read, and the output is not wanted."""


class Recorder:
    def __init__(self, feed: Feed, rank_ratio: float, stop_after: int | None) -> None:
        """With `stop_after`, the pass ends once that many layers have been read."""
        self._samples = len(feed)
        self._rank_ratio = rank_ratio
        self._stop_after = stop_after
        self.layers: set[str] = set()
        self.readings: list[LayerReading] = []

    def __call__(self, layer: ScoredLayer, x: Tensor, real: Tensor | None) -> None:
        if self._samples not in (1, len(x)):
            raise SamplesMixed
        if x.numel():
            self.readings.append(read_layer(layer, x, real, self._rank_ratio))
            self.layers.add(layer.name)
        if len(self.layers) == self._stop_after:
            raise Done
