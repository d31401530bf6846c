"""The few channels whose moments are sent for each sample."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from monitor.baseline.reference import layers_of, watched_channels
from monitor.domain.moments import Integers, Layout, SampleMoments
from monitor.models.layers import ScoredLayer
from monitor.models.moments.readings import LayerReading, Standardiser


class WatchedChannels:
    """Those that a baseline of the same layers tests sample by sample."""

    def __init__(self, layers: Sequence[ScoredLayer], layout: Layout) -> None:
        self._channels = watched_channels(layout)
        owners = layers_of(layout, self._channels)
        self._offsets = {
            layer.name: self._channels[owners == index] - layout.starts[index]
            for index, layer in enumerate(layout.layers)
            if index in owners
        }
        self._widths = {layer.name: layer.channels for layer in layout.layers}
        narrowed = [_narrowed(x, self._offsets[x.name]) for x in layers if x.name in self._offsets]
        self._units = Standardiser(narrowed, {}, {})
        self._on_device: dict[tuple[str, torch.device], Tensor] = {}
        self._mixes_samples = False

    def narrow(self, readings: Sequence[LayerReading], samples: int) -> list[LayerReading] | None:
        """The readings' watched channels. None for a network whose rows are not its samples."""
        mine = [each for each in readings if each.layer in self._offsets]
        # Remembered, since a first axis of tokens or regions may match a later batch's by chance.
        self._mixes_samples |= any(len(each.mean) != samples for each in mine)
        if self._mixes_samples or any(x.mean.shape[1] != self._widths[x.layer] for x in mine):
            return None
        return [self._narrow(each) for each in mine]

    def moments(self, narrowed: Sequence[LayerReading], samples: int) -> SampleMoments:
        """Standardised, and on the host. Raises `BadRecord`."""
        rows = self._units.measurement(narrowed, samples)
        count = rows.layout.per_channel(rows.count)
        return SampleMoments(self._channels, count, rows.mean, rows.var)

    def _narrow(self, reading: LayerReading) -> LayerReading:
        key = reading.layer, reading.mean.device
        if (index := self._on_device.get(key)) is None:  # a copy to a GPU would wait for it
            index = self._on_device[key] = torch.tensor(self._offsets[key[0]], device=key[1])
        mean, var = reading.mean.index_select(1, index), reading.var.index_select(1, index)
        return LayerReading(reading.layer, reading.count, mean, var)


def _narrowed(layer: ScoredLayer, offsets: Integers) -> ScoredLayer:
    running = layer.running and (layer.running[0][offsets], layer.running[1][offsets])
    return replace(layer, channels=len(offsets), running=running)
