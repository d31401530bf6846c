"""What is known of some served samples, and how it is added up and cut into records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.baseline.precision import single
from monitor.baseline.reference import layers_of, watched_channels
from monitor.domain.moments import Floats, Integers, Layout, Measurement, SampleMoments, Tally
from monitor.domain.records import UNNAMED, Probed, SampleId

MAX_CLASSES = 1 << 15  # wider scores are a vocabulary's, and would dwarf the rest of a record

Inputs = dict[str, NDArray[Any]]
"""Arrays by the name of the network's input. The first input is `UNNAMED`."""


@dataclass(frozen=True)
class Report:
    """One call of the served model, on the host."""

    probed: Probed
    inputs: Inputs = field(default_factory=dict)  # a row for each sample that is to be forwarded


def watched_part(measurement: Measurement) -> SampleMoments:
    """The channels that a baseline of these same layers tests sample by sample."""
    channels, layers = _watched_places(measurement.layout)
    mean, var = measurement.mean[:, channels], measurement.var[:, channels]
    return SampleMoments(channels, measurement.count[:, layers], mean, var)


@lru_cache(maxsize=32)
def _watched_places(layout: Layout) -> tuple[Integers, Integers]:
    channels = watched_channels(layout)
    return channels, layers_of(layout, channels)


def row_bytes(probed: Probed) -> int:
    """What a record takes besides its tally and its inputs, or a little more."""
    size = 0 if probed.scores is None else 4 * probed.scores.size
    if watched := probed.watched:
        layers = len(probed.tally.moments.count)
        size += 4 * len(watched.mean) * (2 * len(watched.channels) + layers)
    return size + sum(len(ascii(each.id)) + 16 if each else 6 for each in probed.ids or ())


def inputs_bytes(inputs: Sequence[Inputs]) -> int:
    return sum(x.nbytes for sample in inputs for x in sample.values())


class OpenRecord:
    """The calls of one segment that have not been sent yet."""

    def __init__(self, first: Probed, due: float) -> None:
        self.due = due
        self.tally = first.tally
        self.size = row_bytes(first)
        self.inputs: list[Inputs] = []  # a sample each
        self._version = first.version
        self._rows = [_Rows.of(first)]

    def takes(self, probed: Probed) -> bool:
        same_layers = probed.tally.moments.layout == self.tally.moments.layout
        return probed.version == self._version and same_layers

    def add(self, probed: Probed) -> None:
        self.tally += probed.tally
        self.size += row_bytes(probed)
        self._rows.append(_Rows.of(probed))

    def keep(self, inputs: Inputs, most_bytes: int) -> None:
        """Hold the samples that fit, and that have the shape of the first."""
        for row in range(len(inputs[UNNAMED]) if inputs else 0):
            sample = {name: np.array(x[row]) for name, x in inputs.items()}
            alike = not self.inputs or _form(sample) == _form(self.inputs[0])
            # The daemon would refuse the whole record, moments included.
            finite = all(np.isfinite(x).all() for x in sample.values())
            if alike and finite and (len(self.inputs) + 1) * inputs_bytes([sample]) <= most_bytes:
                self.inputs.append(sample)

    def whole(self) -> Probed:
        """Moments and scores that some call lacks are left out, since a row is a sample."""
        rows, watched, scores = self._rows, None, None
        if len(parts := [each.watched for each in rows if each.watched]) == len(rows):
            columns = zip(*((each.count, each.mean, each.var) for each in parts), strict=True)
            watched = SampleMoments(parts[0].channels, *map(np.concatenate, columns))
        tables = [each.scores for each in rows if each.scores is not None]
        if len(tables) == len(rows) and len({each.shape[1] for each in tables}) == 1:
            scores = np.concatenate(tables)
        ids = [id for each in rows for id in each.ids]
        named = scores is not None and any(ids)
        return Probed(self._version, self.tally, watched, scores, ids if named else None)


@dataclass(frozen=True)
class _Rows:
    """A call without its tally, which takes far more room."""

    watched: SampleMoments | None
    scores: Floats | None
    ids: Sequence[SampleId | None]

    @classmethod
    def of(cls, probed: Probed) -> "_Rows":
        if watched := probed.watched:
            with np.errstate(over="ignore"):  # the daemon refuses the infinity
                moments = map(single, (watched.count, watched.mean, watched.var))
                watched = SampleMoments(watched.channels, *moments)
        return cls(watched, probed.scores, probed.ids or [None] * probed.tally.samples)


def cut(probed: Probed, start: int, stop: int) -> Probed:
    """Some samples, with the pooled moments of all and their share of the counts.

    The parts of a record therefore add up to it.
    """
    tally, moments = probed.tally, probed.tally.moments
    rows, share = slice(start, stop), (stop - start) / tally.samples
    return Probed(
        probed.version,
        Tally(stop - start, replace(moments, count=moments.count * share)),
        probed.watched and probed.watched[rows],
        None if probed.scores is None else probed.scores[rows],
        probed.ids and probed.ids[rows],
    )


def _form(sample: Inputs) -> dict[str, object]:
    return {name: (x.shape, x.dtype) for name, x in sample.items()}
