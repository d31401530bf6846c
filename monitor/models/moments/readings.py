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

    def pooled(self, *others: "LayerReading") -> "LayerReading":
        """One row for all the rows of this reading and the others."""
        parts = (self, *others)
        count = torch.cat([each.mean.new_ones(len(each.mean)) * each.count for each in parts])
        means, variances = torch.cat([r.mean for r in parts]), torch.cat([r.var for r in parts])
        share = (count / count.sum().clamp(min=1))[None]
        mean = share @ means
        var = share @ (variances + (means - mean).square())
        return LayerReading(self.layer, count.sum()[None], mean, var)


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
        count = np.zeros((rows, len(self.index)))
        mean, var = np.zeros((2, rows, len(self.eps)))
        known = [reading for reading in readings if reading.layer in self.index]
        known = [each if len(each.mean) == rows else each.pooled() for each in known]
        fetched, all_finite = _fetch(known)
        called: set[int] = set()
        for reading, (new_count, new_mean, new_var) in zip(known, fetched, strict=True):
            index, columns = self.index[reading.layer], self.columns(reading.layer)
            self._check(reading, new_mean, new_var, all_finite)
            count[:, index] += new_count
            if index in called:
                share = (new_count / np.maximum(count[:, index], 1))[:, None]
                gap = new_mean - mean[:, columns]
                new_var = (1 - share) * (var[:, columns] + share * gap**2) + share * new_var
                new_mean = mean[:, columns] + share * gap
            mean[:, columns], var[:, columns] = new_mean, new_var
            called.add(index)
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

    def _check(self, reading: LayerReading, mean: Floats, var: Floats, known_finite: bool) -> None:
        channels = self.layout.layers[self.index[reading.layer]].channels
        if mean.shape[1] != channels:
            detail = f"{reading.layer} got {mean.shape[1]} channels, after {channels} before"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        if not (known_finite or (np.isfinite(mean).all() and np.isfinite(var).all())):
            detail = f"the input of {reading.layer} is not finite: values are NaN or far too large"
            raise BadRecord(Cause.NON_FINITE, detail)


def _fetch(
    readings: Sequence[LayerReading],
) -> tuple[list[tuple[Floats | int, Floats, Floats]], bool]:
    """Each reading's count, mean and variance on the host, and whether all are finite.

    They come in one transfer, so that a GPU synchronises once.
    """
    if not readings:
        return [], True
    device = readings[0].mean.device
    counts = [r.count.double()[:, None] for r in readings if isinstance(r.count, Tensor)]
    parts = [*(x for reading in readings for x in (reading.mean, reading.var)), *counts]
    parts = [x if x.device == device else x.to(device) for x in parts]
    table = torch.cat(parts, dim=1).to("cpu", torch.float64).numpy()
    fetched: list[tuple[Floats | int, Floats, Floats]] = []
    start, host_counts = 0, iter(table[:, table.shape[1] - len(counts) :].T)
    for reading in readings:
        middle, end = start + reading.mean.shape[1], start + 2 * reading.mean.shape[1]
        count = next(host_counts) if isinstance(reading.count, Tensor) else reading.count
        fetched.append((count, table[:, start:middle], table[:, middle:end]))
        start = end
    return fetched, bool(np.isfinite(table).all())
