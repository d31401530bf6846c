"""What is usual for some properties, and how far a window's lie from that."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats, Integers

_TAIL = 0.01
_FEWEST_OF_CLASS = 4


@dataclass(frozen=True, eq=False)
class Traits:
    """The properties of some samples, a row each. `classes` are the model's predictions."""

    names: tuple[str, ...]
    values: Floats
    classes: Integers

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Integers) -> "Traits":
        return replace(self, values=self.values[rows], classes=self.classes[rows])

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]


@dataclass(frozen=True, eq=False)
class PropertyNorm:
    """Each property's distribution on known-good samples. The fields' names are a stored format."""

    columns: str  # their names, as JSON
    samples: int
    mean: Floats
    deviation: Floats
    low: Floats  # few samples lie below it
    high: Floats
    classes: Integers  # those with enough samples to have offsets, ascending
    offsets: Floats  # (classes, columns) of each class's mean, shrunk by what luck explains
    sizes: Integers

    @classmethod
    def fit(cls, traits: Traits) -> "PropertyNorm":
        values = traits.values
        mean, var = values.mean(axis=0), values.var(axis=0)
        classes, sizes = np.unique(traits.classes, return_counts=True)
        classes, sizes = classes[sizes >= _FEWEST_OF_CLASS], sizes[sizes >= _FEWEST_OF_CLASS]
        offsets = np.zeros((len(classes), len(mean)))
        for row, label in enumerate(classes):
            offsets[row] = values[traits.classes == label].mean(axis=0) - mean
        if len(classes):
            between = np.maximum(sizes @ offsets**2 - len(classes) * var, 0) / sizes.sum()
            offsets *= between / (between + (var - between) / sizes[:, None] + 1e-30)
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL], axis=0)
        columns = json.dumps(traits.names)
        return cls(columns, len(values), mean, np.sqrt(var), low, high, classes, offsets, sizes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(json.loads(self.columns))

    def shares(self, classes: Integers) -> Floats:
        """How much of these predictions each class with offsets makes up."""
        return np.asarray((classes[:, None] == self.classes).mean(axis=0))

    def standardised(self, traits: Traits) -> Floats:
        """Each sample's gap to its class, in deviations."""
        own = (traits.classes[:, None] == self.classes) @ self.offsets
        unit = np.maximum(self.deviation, 1e-2 * traits.values.std(axis=0) + 1e-9)
        return np.asarray((traits.values - self.mean - own) / unit)


class Doubt(NamedTuple):
    """How large a gap must be to count."""

    errors: float  # standard errors of the window's mean
    deviations: float  # of single samples, on top: clean data of another mix differs that much
    frames: float = 1.0  # how many consecutive samples say as much as one independent sample


class Gaps:
    """A window's mean properties beside the usual ones.

    A fault misleads the predictions, so a gap counts only as far as it lies beyond both the usual
    mean and the mean that the predicted classes would have.
    """

    def __init__(self, norm: PropertyNorm, traits: Traits, doubt: Doubt) -> None:
        self.norm, self.traits, self.doubt = norm, traits, doubt
        self._places = {name: place for place, name in enumerate(norm.names)}
        shares = norm.shares(traits.classes)
        self._seen = traits.values.mean(axis=0)
        self._offset = shares @ norm.offsets
        luck = 1 / len(traits) + max(1 / norm.samples, float(shares**2 @ (1 / norm.sizes)))
        error = np.sqrt(min(doubt.frames * luck, 1))
        # A property that never varied, such as a rare category, has the window's own spread.
        spread = np.maximum(norm.deviation, traits.values.std(axis=0))
        self._margin = doubt.errors * error * spread + doubt.deviations * norm.deviation

    def among(self, rows: Integers) -> "Gaps":
        return Gaps(self.norm, self.traits[rows], self.doubt)

    def usual(self, name: str) -> float:
        return float(self.norm.mean[self._places[name]])

    def seen(self, name: str) -> float:
        return float(self._seen[self._places[name]])

    def gap(self, name: str) -> float:
        return self.seen(name) - self.usual(name)

    def deviation(self, name: str) -> float:
        return float(self.norm.deviation[self._places[name]])

    def bounds(self, name: str) -> tuple[float, float]:
        place = self._places[name]
        return float(self.norm.low[place]), float(self.norm.high[place])

    def beyond(self, name: str, explained: Sequence[float] = ()) -> float:
        """The part of the gap that is left unexplained, or 0 if it may be chance.

        `explained` are the gaps that other changes could have brought about.
        """
        place, gap = self._places[name], self.gap(name)
        offset = float(self._offset[place])
        least = min([0, *explained]) + min(offset, 0)
        most = max([0, *explained]) + max(offset, 0)
        left = gap - min(max(gap, least), most)
        return left if abs(left) > self._margin[place] else 0.0

    def outliers(self, names: Sequence[str]) -> Integers | None:
        """The samples beyond the usual range of the property that has most, if they are many."""
        tails: list[Integers] = []
        for name in names:
            (low, high), column = self.bounds(name), self.traits.column(name)
            room = 1e-6 + 0.1 * self.deviation(name)
            tails += (np.flatnonzero(column < low - room), np.flatnonzero(column > high + room))
        rows = max(tails, key=len, default=None)
        size, frames = len(self.traits), self.doubt.frames
        chance = _TAIL + frames / self.norm.samples
        error = np.sqrt(frames * chance * (1 / size + 1 / self.norm.samples))
        many = (2 * chance + 1.5 * self.doubt.errors * error) * size
        return rows if rows is not None and len(rows) > many else None
