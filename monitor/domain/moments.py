"""Statistics of layer inputs, and how they merge.

Moments are standardised by the layer's running statistics. With `σ = sqrt(running_var + eps)`:

    mean = (input mean − running_mean) / σ
    var  = (biased input variance + eps) / σ²

so training data has mean 0 and variance 1 in every channel, dead ones included, and scoring needs
no model. The `eps` survives merging: a pooled variance is the mean of the variances plus the
variance of the means.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Layer:
    """One scored module.

    A layer without running statistics (LayerNorm, GroupNorm, a named module) is not `anchored`:
    it is measured as if they were 0 and 1, and a baseline must standardise it.
    """

    name: str
    channels: int
    weight: float = 1.0
    anchored: bool = True


@dataclass(frozen=True)
class Layout:
    """The scored layers of a model, whose channels lie end to end on one axis."""

    layers: tuple[Layer, ...]

    @cached_property
    def widths(self) -> Integers:
        return np.array([layer.channels for layer in self.layers], dtype=np.int64)

    @cached_property
    def starts(self) -> Integers:
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def anchored(self) -> bool:
        return all(layer.anchored for layer in self.layers)

    def per_channel(self, per_layer: Floats) -> Floats:
        """Repeat each layer's value, on the last axis, for each of its channels."""
        return np.repeat(per_layer, self.widths, axis=-1)

    def per_layer(self, per_channel: Floats) -> Floats:
        """Average each layer's channels, on the last axis."""
        totals: Floats = np.add.reduceat(per_channel, self.starts, axis=-1)
        return totals / self.widths


@dataclass(frozen=True, eq=False)
class Moments:
    """Per-channel mean and variance, pooled over samples and spatial positions."""

    layout: Layout
    count: Floats  # (layers,) values seen per channel; 0 for a layer that never fired
    mean: Floats  # (channels,)
    var: Floats  # (channels,)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share = self.layout.per_channel(other.count / np.maximum(count, 1))
        gap = other.mean - self.mean
        var = (1 - share) * self.var + share * other.var + share * (1 - share) * gap**2
        return Moments(self.layout, count, self.mean + share * gap, var)


@dataclass(frozen=True, eq=False)
class Total:
    """The sum of a per-sample value, scalar or vector, over the samples that had one."""

    count: int
    sum: Floats

    def __add__(self, other: "Total") -> "Total":
        return Total(self.count + other.count, self.sum + other.sum)

    @property
    def mean(self) -> Floats:
        return self.sum / self.count


@dataclass(frozen=True, eq=False)
class Tally:
    """All that is kept of some samples. Tallies add up, so chunking does not matter."""

    samples: int
    moments: Moments
    totals: Mapping[str, Total] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        totals = add_totals(self.totals, other.totals)
        return Tally(self.samples + other.samples, self.moments + other.moments, totals)


@dataclass(frozen=True, eq=False)
class Measurement:
    """What a forward pass showed, a row per sample.

    `values` are further per-sample quantities, `(samples,)` or `(samples, d)`, with NaN in the
    rows where one was not computed. One named after a `Signal` is averaged into that signal.
    """

    layout: Layout
    count: Floats  # (samples, layers)
    mean: Floats  # (samples, channels)
    var: Floats  # (samples, channels)
    log_probs: Floats | None = None  # (samples, classes); None unless the model is a classifier
    values: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: slice | Integers) -> "Measurement":
        return Measurement(
            self.layout,
            self.count[rows],
            self.mean[rows],
            self.var[rows],
            None if self.log_probs is None else self.log_probs[rows],
            {name: value[rows] for name, value in self.values.items()},
        )

    def with_values(self, values: Mapping[str, Floats]) -> "Measurement":
        return replace(self, values={**self.values, **values})

    def tally(self) -> Tally:
        count = self.count.sum(axis=0)
        share = self.layout.per_channel(self.count / np.maximum(count, 1))
        mean = np.einsum("nc,nc->c", share, self.mean)
        var = np.einsum("nc,nc->c", share, self.var + (self.mean - mean) ** 2)
        return Tally(len(self), Moments(self.layout, count, mean, var), totals_of(self.values))


@dataclass(frozen=True, eq=False)
class SampleMoments:
    """The moments of a few of a layout's channels, a row per sample."""

    channels: Integers  # their places in the layout, ascending
    count: Floats  # (samples, channels)
    mean: Floats
    var: Floats

    def __getitem__(self, rows: slice) -> "SampleMoments":
        return SampleMoments(self.channels, self.count[rows], self.mean[rows], self.var[rows])


def totals_of(values: Mapping[str, Floats]) -> dict[str, Total]:
    """Sum each per-sample value over the rows in which it is known."""
    totals = {}
    for name, value in values.items():
        known = value[~np.isnan(value).reshape(len(value), -1).any(axis=1)]
        if len(known):
            totals[name] = Total(len(known), np.asarray(known.sum(axis=0)))
    return totals


def add_totals(some: Mapping[str, Total], others: Mapping[str, Total]) -> dict[str, Total]:
    """Totals of different shapes, such as of signals of two lengths, have no sum."""
    totals = {**some, **others}
    for name in some.keys() & others.keys():
        if some[name].sum.shape == others[name].sum.shape:
            totals[name] = some[name] + others[name]
        else:
            del totals[name]
    return totals
