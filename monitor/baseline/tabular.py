"""The mean and spread of a tabular model's inputs, for saying which feature moved."""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats


@dataclass(frozen=True, eq=False)
class Spread:
    samples: int
    mean: Floats
    var: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Spread":
        return cls(len(rows), rows.mean(axis=0), rows.var(axis=0))

    def __add__(self, other: "Spread") -> "Spread":
        share, gap = other.samples / (self.samples + other.samples), other.mean - self.mean
        var = (1 - share) * self.var + share * other.var + share * (1 - share) * gap**2
        return Spread(self.samples + other.samples, self.mean + share * gap, var)

    def shift(self, mean: Floats) -> Floats:
        """In deviations, or in its own units for a feature that never varied."""
        deviation = np.sqrt(self.var)
        return (mean - self.mean) / np.where(deviation > 1e-9 * np.abs(self.mean), deviation, 1)
