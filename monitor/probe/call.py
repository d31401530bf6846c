"""One forward pass of a served PyTorch model, from its device to the host."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monitor.domain.moments import Moments, SampleMoments, Tally
from monitor.domain.records import UNNAMED, Probed, SampleId
from monitor.models.moments.kernels import from_sums, merge_groups
from monitor.models.moments.readings import LayerReading, side_by_side
from monitor.probe.cuda import StreamWork
from monitor.probe.reports import Report, watched_part
from monitor.probe.served import Weights


class LayerSums(NamedTuple):
    """One call of one layer, before its sums are turned into moments."""

    layer: str
    positions: int
    sums: Tensor  # (rows, channels)
    squares: Tensor


@dataclass
class Call:
    weights: Weights
    segment: str
    samples: int = 0
    real: Tensor | None = None  # which positions of the samples are not padding
    forwarded: slice | None = None  # the rows of `inputs` among those of the call
    inputs: dict[str, Tensor] = field(default_factory=dict)
    work: StreamWork = field(default_factory=StreamWork)
    sums: list[LayerSums] = field(default_factory=list)
    readings: list[LayerReading] = field(default_factory=list)
    watched: list[LayerReading] | None = None  # of the watched channels, a row for each sample
    scores: Tensor | None = None
    ids: Sequence[SampleId | None] | None = None

    @property
    def nbytes(self) -> int:
        readings = [*self.readings, *(self.watched or ())]
        size = sum(2 * reading.mean.nbytes for reading in readings)
        return size if self.scores is None else size + self.scores.nbytes

    def condense(self) -> None:
        """Pool the readings on their device, so that little is queued and fetched."""
        for _, alike in groupby(self.sums, key=lambda each: each.sums.shape[0]):
            self.readings += _readings(list(alike))
        self.sums = []
        if self.samples > 1:
            self.watched = self.weights.watched(self._widths).narrow(self.readings, self.samples)
        groups = groupby(self.readings, key=_form)
        self.readings = [each for _, alike in groups for each in _pooled(list(alike))]
        self.work.seal()

    def report(self) -> Report:
        """Waits for the device, so it belongs on the reporter's thread. Raises `BadRecord`."""
        self.work.wait()
        pooled = self.weights.standardiser(self._widths).measurement(self.readings, rows=1)
        moments = Moments(pooled.layout, pooled.count[0], pooled.mean[0], pooled.var[0])
        watched: SampleMoments | None = watched_part(pooled) if self.samples == 1 else None
        if self.watched is not None:
            watched = self.weights.watched(self._widths).moments(self.watched, self.samples)
        scores = None if self.scores is None else self.scores.cpu().numpy()
        tally = Tally(self.samples, moments)
        return Report(
            Probed(self.weights.version, tally, watched, scores, self.ids),
            {name: _on_host(name, x) for name, x in self.inputs.items()},
        )

    @property
    def _widths(self) -> dict[str, int]:
        return {reading.layer: reading.mean.shape[1] for reading in self.readings}


def _readings(layers: Sequence[LayerSums]) -> list[LayerReading]:
    """All at once, since a few small operations for each layer would cost more than its sums."""
    names, positions, sums, squares = zip(*layers, strict=True)
    widths = [each.shape[1] for each in sums]
    counts = torch.from_numpy(np.repeat(np.array(positions, np.float64), widths))
    mean, var = from_sums(torch.cat(sums, dim=1), torch.cat(squares, dim=1), counts)
    return list(map(LayerReading, names, positions, mean.split(widths, 1), var.split(widths, 1)))


def _form(reading: LayerReading) -> object:
    return reading.mean.shape[0], reading.mean.device, isinstance(reading.count, Tensor)


def _pooled(readings: Sequence[LayerReading]) -> Sequence[LayerReading]:
    """One row for each of some readings of one form, all at once where no row is padded."""
    if (rows := len(readings[0].mean)) == 1:
        return readings
    if isinstance(readings[0].count, Tensor):
        return [each.pooled() for each in readings]
    mean, var = side_by_side(readings)
    mean, var = merge_groups(mean[None], var[None])
    widths = [each.mean.shape[1] for each in readings]
    parts = zip(readings, mean.split(widths, 1), var.split(widths, 1), strict=True)
    return [LayerReading(each.layer, each.count * rows, *moments) for each, *moments in parts]


def _on_host(name: str, x: Tensor) -> NDArray[Any]:
    """Pixels become floats, or the daemon would preprocess them again."""
    is_exact = x.dtype in (torch.int32, torch.int64) or (x.dtype == torch.bool and name != UNNAMED)
    return (x if is_exact else x.float()).cpu().numpy()
