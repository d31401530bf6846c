"""What a rehearsal teaches: which of two readings of accuracy to believe, and how far.

Soft labels fail on a model whose shifts realignment does not undo. Confidence fails on one that
is sure of its mistakes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats

FEWEST_WINDOWS = 4

_PULL = 0.1  # to equal weights: as much as one window whose readings are this far apart
_COLLAPSING = (0.05, 0.15)  # the crowding at which confidence begins to count less, and for nothing
_UNREHEARSED = 1.15  # real shifts stray further than those that the fit has seen
_LEAST_ERROR = 0.015
_ERROR_PER_POINT_LOST = 0.2
_ERROR_PER_POINT_APART = 0.3
_ERROR_PER_DEVIATION, _FAR = 0.15, 0.3  # both readings may miss the same harm
_STRETCHES = np.geomspace(0.6, 4, 40)
_STRETCH_PRIOR = 0.5  # the deviation of its logarithm


class Readings(NamedTuple):
    """Of one window, without its labels."""

    soft: float  # how often soft labels bear out the predictions
    confident: float  # the share of samples over a threshold of confidence (ATC)
    usual: float  # the accuracy on known-good data of its class mix
    samples: int
    crowded: float = 0.0  # the share of confident predictions that its class mix has no room for
    distance: float = 0.0  # from the reference, in standard deviations

    @property
    def lead(self) -> float:
        """Of confidence over soft labels. A collapsed model's confidence counts for nothing."""
        return (self.confident - self.soft) * float(np.interp(self.crowded, _COLLAPSING, [1, 0]))


def crowding(confident: Floats, mix: Floats) -> float:
    """Both are counts of each class. A class has room for its own, and for the luck of the draw."""
    return float(np.maximum(confident - mix - np.sqrt(mix) - 1, 0).sum() / mix.sum())


@dataclass(frozen=True)
class Rehearsal:
    weight: float  # of the confident share; soft labels have the rest
    stretch: float  # of the error that comes with a shift
    reference_error: float  # the standard error of the reference's own accuracy

    @classmethod
    def fit(
        cls, windows: Sequence[Readings], truths: Sequence[float], reference_error: float
    ) -> "Rehearsal":
        """The weight of least squared error, then the likeliest stretch."""
        leads = np.array([each.lead for each in windows])
        misses = np.subtract(truths, [each.soft for each in windows])
        weight = (leads @ misses + _PULL**2 / 2) / (leads @ leads + _PULL**2)
        weighed = cls(float(np.clip(weight, 0, 1)), 1.0, reference_error)

        def surprise(fit: Rehearsal) -> float:
            values, errors = np.transpose([fit.estimate(each) for each in windows])
            misfit = np.log(errors) + np.square((values - truths) / errors) / 2
            return float(misfit.sum() + (np.log(fit.stretch) / _STRETCH_PRIOR) ** 2 / 2)

        best = min((replace(weighed, stretch=float(each)) for each in _STRETCHES), key=surprise)
        return replace(best, stretch=_UNREHEARSED * best.stretch)

    def estimate(self, window: Readings) -> tuple[float, float]:
        """The accuracy, and its standard error."""
        apart = window.confident - window.soft
        value = window.soft + self.weight * window.lead
        errors = [
            np.sqrt(value * (1 - value) / window.samples),
            self.reference_error,
            _LEAST_ERROR,
            self.stretch * _ERROR_PER_POINT_LOST * (window.usual - value),
            self.stretch * _ERROR_PER_POINT_APART * apart,
            self.stretch * _ERROR_PER_DEVIATION * min(window.distance, _FAR),
        ]
        return value, float(np.linalg.norm(errors))
