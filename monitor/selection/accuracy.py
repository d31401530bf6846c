"""Accuracy without labels: how often soft labels bear out a model's predictions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.domain.signals import Signal

UNLABELLED = -1

NORMAL_95 = 1.645
_CALIBRATION_ERROR = 0.015
_ERROR_PER_POINT_LOST = 0.2
_WORTH_IN_LABELS = 8  # what soft labels say of a gain counts as this many true labels
_SUFFIXES = ("", "_low", "_high")


class Estimate(NamedTuple):
    """An accuracy as a fraction, with an interval meant to hold the truth nine times in ten."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, error: float) -> "Estimate":
        return cls(value, max(value - NORMAL_95 * error, 0.0), min(value + NORMAL_95 * error, 1.0))

    @classmethod
    def among(cls, signals: Mapping[str, float | None]) -> "Estimate | None":
        values = (signals.get(Signal.ESTIMATED_ACCURACY + suffix) for suffix in _SUFFIXES)
        known = [value for value in values if value is not None]
        return cls(*known) if len(known) == len(_SUFFIXES) else None

    @property
    def margin(self) -> float:
        """The longer side of the interval: the other may have been cut at 0 or 1."""
        return max(self.high - self.value, self.value - self.low)

    def signals(self, name: str = Signal.ESTIMATED_ACCURACY) -> dict[str, float]:
        return {f"{name}{suffix}": value for suffix, value in zip(_SUFFIXES, self, strict=True)}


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
        error = math.hypot(
            _sampling_error(right * (1 - right)),
            self._doubt(usual, changed),
            _CALIBRATION_ERROR + _ERROR_PER_POINT_LOST * lost,
        )
        return Estimate.around(value, error)

    def gain(self, predictions: Integers, over: Integers, labels: Integers | None = None) -> Gain:
        """Paired by sample, so only those on which the two models differ add to the error.

        A true label replaces the soft one. What the soft ones got wrong there also corrects the
        others, as in prediction-powered inference (Angelopoulos et al., 2023).
        """
        ours, theirs = self._chances(predictions), self._chances(over)
        leads, unknown, softness = ours - theirs, predictions != over, 1.0
        variances = self._blend(*(ours + theirs)) - self._blend(*leads) ** 2
        bias_error = 0.0
        if labels is not None and (known := unknown & (labels != UNLABELLED)).any():
            truth = (predictions == labels).astype(np.float64) - (over == labels)
            unknown, worth = unknown & ~known, known.sum() + _WORTH_IN_LABELS
            misses = (truth - leads)[:, known]
            leads = np.where(known, truth, leads + unknown * misses.sum(axis=1)[:, None] / worth)
            softness = _WORTH_IN_LABELS / worth
            bias_error = unknown.mean() * math.sqrt(np.square(self._blend(*misses)).sum()) / worth
        doubt = softness * self._doubt(*(ours - theirs))
        error = math.hypot(_sampling_error(unknown * variances), doubt, bias_error)
        return Gain(float(self._blend(*leads).mean()), error, float(leads[0].mean()))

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
