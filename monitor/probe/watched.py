"""The few channels whose moments are sent for each sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from monitor.baseline.reference import layers_of, watched_channels
from monitor.domain.moments import Integers, Layout, SampleMoments
from monitor.models.layers import ScoredLayer
from monitor.models.moments.readings import LayerReading, Standardiser, side_by_side

_KNOWN_ROUTES = 64  # orders in which a call may pass through the layers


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
        self._on_device: dict[tuple[object, ...], Tensor] = {}
        self._mixes_samples = False

    def narrow(self, readings: Sequence[LayerReading], samples: int) -> list[LayerReading] | None:
        """The readings' watched channels. None for a network whose rows are not its samples."""
        mine = [each for each in readings if each.layer in self._offsets]
        # Remembered, since a first axis of tokens or regions may match a later batch's by chance.
        self._mixes_samples |= any(each.mean.shape[0] != samples for each in mine)
        if self._mixes_samples or any(x.mean.shape[1] != self._widths[x.layer] for x in mine):
            return None
        return self._narrow(mine) if mine else []

    def moments(self, narrowed: Sequence[LayerReading], samples: int) -> SampleMoments:
        """Standardised, and on the host. Raises `BadRecord`."""
        rows = self._units.measurement(narrowed, samples)
        count = rows.layout.per_channel(rows.count)
        return SampleMoments(self._channels, count, rows.mean, rows.var)

    def _narrow(self, readings: Sequence[LayerReading]) -> list[LayerReading]:
        """All at once, since a few small operations for each layer would cost more."""
        names, (mean, var) = [each.layer for each in readings], side_by_side(readings)
        index, widths = self._index(names, mean.device), [len(self._offsets[x]) for x in names]
        means, variances = (x.index_select(1, index).split(widths, 1) for x in (mean, var))
        return list(map(LayerReading, names, (each.count for each in readings), means, variances))

    def _index(self, names: Sequence[str], device: torch.device) -> Tensor:
        """Where the watched channels lie among these layers'. A copy to a GPU would wait for it."""
        if (index := self._on_device.get(key := (device, *names))) is None:
            starts = np.cumsum([0, *(self._widths[name] for name in names)])
            places = [start + self._offsets[x] for start, x in zip(starts, names, strict=False)]
            index = torch.tensor(np.concatenate(places), device=device)
            if len(self._on_device) < _KNOWN_ROUTES:
                self._on_device[key] = index
        return index


def _narrowed(layer: ScoredLayer, offsets: Integers) -> ScoredLayer:
    running = layer.running and (layer.running[0][offsets], layer.running[1][offsets])
    return replace(layer, channels=len(offsets), running=running)
