"""A test for a change in the mean of a per-sample signal, such as confidence."""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats, Integers, Total
from monitor.drift.null import Null, Resampler, class_means
from monitor.drift.scenes import Scenes

_SLACK = 0.1  # in deviations of single samples: room for an imperfect fit of the mix


@dataclass(frozen=True, eq=False)
class SignalTest:
    by_class: Floats
    slack: float
    null: Null

    @classmethod
    def fit(
        cls, values: Floats, classes: Integers, class_count: int, frames: float
    ) -> "SignalTest":
        centre, sizes = values.mean(), np.bincount(classes, minlength=class_count)
        offsets = class_means((values - centre)[:, None], classes, class_count)[:, 0]
        residuals = values - centre - offsets[classes]
        # The mix is fitted, not known, so some of the spread between classes stays as noise.
        residuals *= values.std() / max(residuals.std(), 1e-12)
        starts = np.arange(0, len(values), max(round(4 * (frames - 1)), 1))
        null = Resampler(classes, Scenes(starts, len(values), frames)).null(residuals[:, None])
        return cls(centre + offsets * sizes / (sizes + 1), _SLACK * float(values.std()), null)

    def p_value(self, total: Total, mix: Floats) -> float:
        """Two-sided. Lasting clean errors are forgiven first, so a budget needs no effect size."""
        gap = abs(total.mean.item() - mix @ self.by_class)
        return self.null.p_value(max(gap - self.slack, 0), total.count)
