"""From the inputs of the layers in one forward pass to standardised moments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Layer, Layout, Measurement, Moments
from monitor.models.layers import ScoredLayer
from monitor.models.moments.kernels import masked_moments
from monitor.models.moments.truncation import truncated_moments


@dataclass(frozen=True)
class LayerReading:
    """The raw moments of one call of one layer, still on the model's device."""

    layer: str
    count: int | Tensor  # values behind each entry: the same for all rows, or `(rows,)`
    mean: Tensor  # (rows, channels)
    var: Tensor

    def counts(self) -> Tensor:
        """The count of each row, in float64."""
        return self.mean.new_ones(len(self.mean), dtype=torch.float64) * self.count

    def pooled(self, *others: "LayerReading") -> "LayerReading":
        """One row for all the rows of this reading and the others."""
        parts = (self, *others)
        count = torch.cat([each.counts() for each in parts])
        means = torch.cat([each.mean for each in parts]).double()
        variances = torch.cat([each.var for each in parts]).double()
        share = (count / count.sum().clamp(min=1))[None]
        mean = share @ means
        var = share @ (variances + (means - mean).square())
        return LayerReading(self.layer, count.sum()[None], mean, var)


def side_by_side(readings: Sequence[LayerReading]) -> tuple[Tensor, Tensor]:
    """The means and the variances of readings with the same rows, on the first one's device."""
    device = readings[0].mean.device
    mean, var = (
        torch.cat([x if x.device == device else x.to(device) for x in parts], dim=1)
        for parts in ([each.mean for each in readings], [each.var for each in readings])
    )
    return mean, var


def read_layer(
    layer: ScoredLayer, x: Tensor, real: Tensor | None, rank_ratio: float = 1.0
) -> LayerReading:
    """The moments of each row of `x`, `(rows, channels, ...)`, over its `real` values if given."""
    rows, channels, positions = *x.shape[:2], math.prod(x.shape[2:])
    if real is None:
        return LayerReading(layer.name, positions, *truncated_moments(x, rank_ratio, layer.centred))
    real = real.expand(rows, 1, *x.shape[2:]).reshape(rows, 1, positions)
    x = x.reshape(rows, channels, positions)
    mean, var = masked_moments(x, real)
    if rank_ratio < 1 and positions > 1:
        for row in real.any(dim=2)[:, 0].nonzero()[:, 0].tolist():
            unpadded = x[row][None, :, real[row, 0]]
            mean[row : row + 1], var[row : row + 1] = truncated_moments(unpadded, rank_ratio)
    return LayerReading(layer.name, real.sum(dim=2)[:, 0], mean, var)


class Standardiser:
    """The layout of some layers, and the running statistics that their moments are relative to."""

    def __init__(
        self,
        layers: Sequence[ScoredLayer],
        weights: Mapping[str, float],
        widths: Mapping[str, int],
    ) -> None:
        """`widths` gives the channels of the layers that do not declare them."""
        sized = [
            (each, size) for each in layers if (size := each.channels or widths.get(each.name))
        ]
        self.layout = Layout(
            tuple(
                Layer(each.name, size, weights.get(each.name, 1.0), each.running is not None)
                for each, size in sized
            )
        )
        self.index = {each.name: index for index, (each, _) in enumerate(sized)}
        self._widths = [(each.name, size) for each, size in sized]
        self.eps = self.layout.per_channel(np.array([each.eps for each, _ in sized]))
        self.centre, self.spread = np.zeros_like(self.eps), np.ones_like(self.eps)
        for each, _ in sized:
            if each.running:
                mean, var = each.running
                self.centre[self.columns(each.name)] = mean
                self.spread[self.columns(each.name)] = np.sqrt(var + each.eps)

    def columns(self, layer: str) -> slice:
        index = self.index[layer]
        start = int(self.layout.starts[index])
        return slice(start, start + self.layout.layers[index].channels)

    def measurement(self, readings: Sequence[LayerReading], rows: int) -> Measurement:
        """Merge the calls of each layer, and standardise. Raises `BadRecord`.

        With `rows` 1, all the rows of the readings are pooled.
        """
        known = [reading for reading in readings if reading.layer in self.index]
        known = [each if each.mean.shape[0] == rows else each.pooled() for each in known]
        count, mean, var = fetched = _fetch(known, rows)
        each_ran_once = [(each.layer, each.mean.shape[1]) for each in known] == self._widths
        if not (each_ran_once and np.isfinite(mean).all() and np.isfinite(var).all()):
            count, mean, var = self._merged(known, *fetched)
        mean -= self.centre
        mean /= self.spread
        var += self.eps
        var /= self.spread**2
        if not count.all():
            silent = self.layout.per_channel(count) == 0
            mean[silent], var[silent] = 0, 1
        return Measurement(self.layout, count, mean, var)

    def raw(self, moments: Moments) -> dict[str, tuple[Floats, Floats]]:
        """The mean and variance, `eps` included, of each layer that ran, in its own units."""
        mean, var = self.centre + self.spread * moments.mean, self.spread**2 * moments.var
        ran = {name: self.columns(name) for name, at in self.index.items() if moments.count[at]}
        return {name: (mean[columns], var[columns]) for name, columns in ran.items()}

    def _merged(
        self, readings: Sequence[LayerReading], counts: Floats, means: Floats, variances: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """From columns for each reading to columns for each layer. Raises `BadRecord`."""
        count = np.zeros((len(counts), len(self.index)))
        mean, var = np.zeros((2, len(counts), len(self.eps)))
        called: set[int] = set()
        end = 0
        for reading, new_count in zip(readings, counts.T, strict=True):
            index, columns = self.index[reading.layer], self.columns(reading.layer)
            start, end = end, end + reading.mean.shape[1]
            new_mean, new_var = means[:, start:end], variances[:, start:end]
            self._check(reading, new_mean, new_var)
            count[:, index] += new_count
            if index in called:
                share = (new_count / np.maximum(count[:, index], 1))[:, None]
                gap = new_mean - mean[:, columns]
                new_var = (1 - share) * (var[:, columns] + share * gap**2) + share * new_var
                new_mean = mean[:, columns] + share * gap
            mean[:, columns], var[:, columns] = new_mean, new_var
            called.add(index)
        return count, mean, var

    def _check(self, reading: LayerReading, mean: Floats, var: Floats) -> None:
        channels = self.layout.layers[self.index[reading.layer]].channels
        if mean.shape[1] != channels:
            detail = f"{reading.layer} got {mean.shape[1]} channels, after {channels} before"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        if not (np.isfinite(mean).all() and np.isfinite(var).all()):
            detail = f"the input of {reading.layer} is not finite: values are NaN or far too large"
            raise BadRecord(Cause.NON_FINITE, detail)


def _fetch(readings: Sequence[LayerReading], rows: int) -> tuple[Floats, Floats, Floats]:
    """The readings' counts, means and variances on the host, each side by side.

    They come in one transfer, so that a GPU synchronises once.
    """
    count = np.empty((rows, len(readings)))
    if not readings:
        return count, count, count
    varying = {at: each for at, each in enumerate(readings) if isinstance(each.count, Tensor)}
    mean, var = side_by_side(readings)
    counts = (each.counts()[:, None].to(mean.device) for each in varying.values())
    host, channels = torch.cat([mean, var, *counts], dim=1).cpu().numpy(), mean.shape[1]
    count[:] = [0 if at in varying else each.count for at, each in enumerate(readings)]
    count[:, list(varying)] = host[:, 2 * channels :]
    return count, host[:, :channels].astype(float), host[:, channels : 2 * channels].astype(float)
