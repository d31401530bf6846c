"""From what the hooks of one forward pass read to standardised moments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Layer, Layout, Measurement
from monitor.models.backends.eager.layers import Tap


@dataclass(frozen=True)
class LayerReading:
    """The raw moments of one call of one layer, still on the model's device."""

    layer: str
    count: int  # values behind each entry
    mean: Tensor  # (rows, channels)
    var: Tensor


class Standardiser:
    """The layout of some layers, and the running statistics that their moments are relative to."""

    def __init__(
        self,
        taps: Sequence[Tap],
        weights: Mapping[str, float],
        widths: Mapping[str, int],
    ) -> None:
        """`widths` gives the channels of the layers that do not declare them."""
        sized = [(tap, size) for tap in taps if (size := tap.channels or widths.get(tap.name))]
        self.layout = Layout(
            tuple(
                Layer(tap.name, size, weights.get(tap.name, 1.0), tap.running is not None)
                for tap, size in sized
            )
        )
        self.index = {tap.name: index for index, (tap, _) in enumerate(sized)}
        self.eps = self.layout.per_channel(np.array([tap.eps for tap, _ in sized]))
        self.centre, self.spread = np.zeros_like(self.eps), np.ones_like(self.eps)
        for tap, _ in sized:
            if tap.running:
                mean, var = tap.running
                self.centre[self.columns(tap.name)] = mean
                self.spread[self.columns(tap.name)] = np.sqrt(var + tap.eps)

    def columns(self, layer: str) -> slice:
        index = self.index[layer]
        start = int(self.layout.starts[index])
        return slice(start, start + self.layout.layers[index].channels)

    def measurement(self, readings: Sequence[LayerReading], rows: int) -> Measurement:
        """Merge the calls of each layer, and standardise. Raises `BadRecord`.

        With `rows` 1, all the rows of the readings are pooled.
        """
        count = np.zeros((rows, len(self.index)))
        mean, var = np.zeros((2, rows, len(self.eps)))
        known = [reading for reading in readings if reading.layer in self.index]
        for reading, (new_mean, new_var) in zip(known, _fetch(known), strict=True):
            index, columns = self.index[reading.layer], self.columns(reading.layer)
            self._check(reading, new_mean, new_var)
            new_count = reading.count
            if len(new_mean) != rows:
                new_count *= len(new_mean)
                new_var = new_var.mean(axis=0) + new_mean.var(axis=0)
                new_mean = new_mean.mean(axis=0)
            if before := count[0, index]:
                share, gap = new_count / (before + new_count), new_mean - mean[:, columns]
                new_var = (1 - share) * (var[:, columns] + share * gap**2) + share * new_var
                new_mean = mean[:, columns] + share * gap
            count[:, index] += new_count
            mean[:, columns], var[:, columns] = new_mean, new_var
        mean -= self.centre
        mean /= self.spread
        var += self.eps
        var /= self.spread**2
        if not count[0].all():
            silent = self.layout.per_channel(count[0]) == 0
            mean[:, silent], var[:, silent] = 0, 1
        return Measurement(self.layout, count, mean, var)

    def _check(self, reading: LayerReading, mean: Floats, var: Floats) -> None:
        channels = self.layout.layers[self.index[reading.layer]].channels
        if mean.shape[1] != channels:
            detail = f"{reading.layer} got {mean.shape[1]} channels, after {channels} before"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        if not (np.isfinite(mean).all() and np.isfinite(var).all()):
            detail = f"the input of {reading.layer} is not finite: values are NaN or far too large"
            raise BadRecord(Cause.NON_FINITE, detail)


def _fetch(readings: Sequence[LayerReading]) -> list[Floats]:
    """Bring all readings to the host in one transfer, so that a GPU synchronises once."""
    if not readings:
        return []
    device = readings[0].mean.device
    parts = [part.reshape(-1).to(device) for each in readings for part in (each.mean, each.var)]
    flat = torch.cat(parts).cpu().numpy().astype(np.float64, copy=False)
    ends = np.cumsum([2 * reading.mean.numel() for reading in readings])
    return [
        piece.reshape(2, *reading.mean.shape)
        for reading, piece in zip(readings, np.split(flat, ends[:-1]), strict=True)
    ]
