"""A test for a change in the mean of a per-sample signal, such as confidence."""

from dataclasses import dataclass

import numpy as np

from monitor.baseline.classes import class_means
from monitor.baseline.shift.null import Null, Resampler
from monitor.domain.moments import Floats, Integers, Total

_SLACK = 0.1  # room for an imperfect fit of the mix


@dataclass(frozen=True, eq=False)
class SignalTest:
    by_class: Floats
    deviation: float
    null: Null  # in deviations

    @classmethod
    def fit(
        cls, values: Floats, classes: Integers, class_count: int, resampler: Resampler
    ) -> "SignalTest":
        centre, deviation = values.mean(), float(values.std()) + 1e-6
        sizes = np.bincount(classes, minlength=class_count)
        offsets = class_means(values - centre, classes, class_count)
        offsets *= sizes / (sizes + 4)
        residuals = values - centre - offsets[classes]
        # The mix is fitted, not known, so the spread between classes stays as noise.
        residuals /= residuals.std() + 1e-6
        return cls(centre + offsets, deviation, resampler.null(residuals[:, None]))

    def p_value(self, total: Total, mix: Floats) -> float:
        """Two-sided. Lasting clean errors are forgiven first, so a budget needs no effect size."""
        gap = abs(total.mean.item() - float(mix @ self.by_class)) / self.deviation
        forgiven = max(_SLACK, self.null.lasting / 2)
        return self.null.p_value(max(gap - forgiven, 0), total.count)
