"""The rows that calibration keeps of a reference: a few channels of a bounded number of samples."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monitor.baseline.shift.responses import responses
from monitor.domain.moments import Floats, Integers, Layout, Measurement
from monitor.domain.signals import Subject, signals_of

SIGNALS = signals_of(Subject.SAMPLES)
"""The per-sample values that get a p-value of their own."""

EARLY_CHANNELS = 96
_LATER_CHANNELS = 128
_MOST_ROWS = 32_768
_STRETCH = 256  # samples are dropped in stretches, so that runs of similar frames stay whole


def watched_channels(layout: Layout) -> Integers:
    """The channels that the tests read: the first ones, and an even spread of the rest.

    Noise, blur and lighting show best near the input, and the class mix near the output.
    """
    weights = layout.per_channel(np.array([layer.weight for layer in layout.layers]))
    channels = np.flatnonzero(weights > 0) if weights.any() else np.arange(len(weights))
    early, later = channels[:EARLY_CHANNELS], channels[EARLY_CHANNELS:]
    spread = np.linspace(0, len(later) - 1, min(len(later), _LATER_CHANNELS)).round()
    return np.concatenate([early, later[spread.astype(np.int64)]])


def layers_of(layout: Layout, channels: Integers) -> Integers:
    return np.searchsorted(layout.starts, channels, side="right") - 1


@dataclass(frozen=True, eq=False)
class Rows:
    """Samples in the reference's order. Moments are those of the watched channels."""

    index: Integers  # the place in the reference
    classes: Integers
    count: Floats
    mean: Floats
    var: Floats
    signals: Floats  # a column for each of SIGNALS, NaN where absent
    responses: Floats

    @classmethod
    def join(cls, parts: Iterable["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.index)

    def every(self, stride: int) -> "Rows":
        kept = self.index // _STRETCH % stride == 0
        return Rows(*(column[kept] for column in vars(self).values()))


class Reservoir:
    """Keeps every sample of a small reference, and evenly spaced stretches of a large one."""

    def __init__(self, layout: Layout) -> None:
        self.channels = watched_channels(layout)
        self._layers = layers_of(layout, self.channels)
        self._parts: list[Rows] = []
        self._seen = self._kept = 0
        self._stride = 1

    def add(self, measurement: Measurement, classes: Integers) -> None:
        absent = np.full(len(measurement), np.nan)
        signals = [measurement.values.get(name, absent).reshape(len(absent)) for name in SIGNALS]
        part = Rows(
            self._seen + np.arange(len(measurement)),
            classes,
            measurement.count[:, self._layers].astype(np.float32),
            measurement.mean[:, self.channels].astype(np.float32),
            measurement.var[:, self.channels].astype(np.float32),
            np.stack(signals, axis=1),
            responses(measurement),
        ).every(self._stride)
        self._seen += len(measurement)
        self._kept += len(part)
        if len(part):
            self._parts.append(part)
        while self._kept > _MOST_ROWS:
            self._stride *= 2
            self._parts = [self.rows().every(self._stride)]
            self._kept = len(self._parts[0])

    def rows(self) -> Rows:
        return Rows.join(self._parts)
