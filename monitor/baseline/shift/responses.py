"""A test of how strongly a classifier responds, whichever class it finds.

Upside-down photos leave every channel's moments alone. But the last layers then single out no
feature, and the outputs no class. Neither depends on the class, so a few numbers a sample suffice.
"""

from dataclasses import dataclass, replace

import numpy as np

from monitor.baseline.classes import FEW_SAMPLES
from monitor.baseline.shift.means import ShiftTest, View
from monitor.baseline.shift.null import Resampler
from monitor.domain.moments import Floats, Measurement

_LAST_LAYERS = 4
_OF_OUTPUTS = 5  # the columns that come before the layers'
_LOWEST_LOG_PROB = -30.0
_LEAST = 1e-3
_RIDGE = 0.05
_ONE_CLASS_MARGIN = 0.25


def responses(measurement: Measurement) -> Floats:
    """A row per sample: of its outputs, then of its last layers. No columns without outputs."""
    if measurement.log_probs is None:
        return np.empty((len(measurement), 0))
    layout, columns = measurement.layout, [of_outputs(measurement.log_probs)]
    scored = [index for index, layer in enumerate(layout.layers) if layer.weight > 0]
    for index in scored[-_LAST_LAYERS:]:
        own = slice(layout.starts[index], layout.starts[index] + layout.widths[index])
        mean, var = measurement.mean[:, own], measurement.var[:, own]
        spreads = np.log(mean.std(axis=1) + _LEAST), np.log(var + _LEAST).mean(axis=1)
        fired = measurement.count[:, index, None] > 0
        columns.append(np.where(fired, np.column_stack([mean.mean(axis=1), *spreads]), 0))
    return np.column_stack(columns)


def of_outputs(log_probs: Floats) -> Floats:
    """Confidence and entropy, then the highest, the lowest and the spread of the logits."""
    log_probs = np.maximum(log_probs, _LOWEST_LOG_PROB)
    probs, logits = np.exp(log_probs), log_probs - log_probs.mean(axis=1, keepdims=True)
    sureness = probs.max(axis=1), -(probs * log_probs).sum(axis=1)
    ends = logits.max(axis=1), logits.min(axis=1)
    return np.column_stack([*sureness, *ends, np.log(logits.std(axis=1) + _LEAST)])


@dataclass(frozen=True, eq=False)
class ResponseTests:
    scale: Floats
    whole: ShiftTest
    outputs: ShiftTest  # for a probe, which sends a sample's outputs but few of its channels

    @classmethod
    def fit(cls, rows: Floats, resampler: Resampler) -> "ResponseTests":
        scale = np.maximum(rows.std(axis=0), 10 * _LEAST)
        views = (View(np.arange(width), _RIDGE) for width in (len(scale), _OF_OUTPUTS))
        return cls(scale, *(_fit(rows / scale, view, resampler) for view in views))

    def residuals(self, rows: Floats) -> dict[str, Floats]:
        """By the name of each test that these columns suffice for."""
        rows = rows / self.scale[: rows.shape[1]]
        able = (name for name, test in self.by_name.items() if len(test.columns) <= rows.shape[1])
        return {name: self.by_name[name].residuals(rows) for name in able}

    @property
    def by_name(self) -> dict[str, ShiftTest]:
        """The better one first."""
        return {"responses": self.whole, "outputs": self.outputs}


def _fit(rows: Floats, view: View, resampler: Resampler) -> ShiftTest:
    """A segment may see one common class alone, which the null's mixes stop short of.

    With so few columns, the reference's error for that class can be large, so more is forgiven.
    """
    test = ShiftTest.fit(rows, view, resampler, bounded=True)
    common = resampler.shares[resampler.shares * len(rows) >= FEW_SAMPLES].sum()
    lasting = test.null.lasting * (1 + _ONE_CLASS_MARGIN * float(common))
    return replace(test, null=replace(test.null, lasting=lasting))
