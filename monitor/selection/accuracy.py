"""Accuracy without labels: how often soft labels bear out a model's predictions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats, Integers

_NORMAL_95 = 1.645
_CALIBRATION_ERROR = 0.015
_ERROR_PER_POINT_LOST = 0.2


class Estimate(NamedTuple):
    """An accuracy as a fraction, with an interval meant to hold the truth nine times in ten."""

    value: float
    low: float
    high: float


class Gain(NamedTuple):
    """One model's accuracy less another's."""

    value: float
    error: float  # its standard deviation
    at_usual_mix: float  # what it would be if the class mix had not changed


@dataclass(frozen=True, eq=False)
class SoftLabels:
    """Each sample's class probabilities under two readings of a window."""

    usual: Floats  # if the class mix is the reference's
    changed: Floats  # if it is what the models make of it
    belief: float  # in the second reading, from 0 to 1
    withheld: float = 0.0  # further belief that the predictions ask for, but a shift could fake

    @cached_property
    def mix(self) -> Floats:
        return self._blend(self.usual.mean(axis=0), self.changed.mean(axis=0))

    def accuracy(self, predictions: Integers, usual_accuracy: float | None = None) -> Estimate:
        """`usual_accuracy` is the model's on known-good data: the further off, the less sure."""
        usual, changed = self._chances(predictions)
        right = self._blend(usual, changed)
        value = float(right.mean())
        lost = abs(usual_accuracy - value) if usual_accuracy is not None else 1 - value
        margin = _NORMAL_95 * math.hypot(
            _sampling_error(right * (1 - right)),
            self._doubt(usual, changed),
            _CALIBRATION_ERROR + _ERROR_PER_POINT_LOST * lost,
        )
        return Estimate(value, max(value - margin, 0.0), min(value + margin, 1.0))

    def gain(self, predictions: Integers, over: Integers) -> Gain:
        """Paired by sample, so only those on which the two models differ add to the error."""
        ours, theirs = self._chances(predictions), self._chances(over)
        usual, changed = ours - theirs
        ahead, either = self._blend(usual, changed), self._blend(*(ours + theirs))
        variances = np.where(predictions == over, 0, either - ahead**2)
        error = math.hypot(_sampling_error(variances), self._doubt(usual, changed))
        return Gain(float(ahead.mean()), error, float(usual.mean()))

    def _chances(self, predictions: Integers) -> Floats:
        """Under each reading, the chance that each prediction is right."""
        rows = np.arange(len(predictions))
        return np.array([self.usual[rows, predictions], self.changed[rows, predictions]])

    def _blend(self, usual: Floats, changed: Floats) -> Floats:
        return (1 - self.belief) * usual + self.belief * changed

    def _doubt(self, usual: Floats, changed: Floats) -> float:
        """The deviation of a mean that comes of not knowing which reading holds."""
        least_sure = min(max(self.belief, 0.5), self.belief + self.withheld)
        return math.sqrt(least_sure * (1 - least_sure)) * abs(float((usual - changed).mean()))


def _sampling_error(variances: Floats) -> float:
    return math.sqrt(variances.sum()) / len(variances)
