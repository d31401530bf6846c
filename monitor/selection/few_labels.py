"""An accuracy from an estimate and from the labels of some of the same samples."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.domain.signals import LABELLED_SAMPLES, Signal
from monitor.selection.accuracy import Estimate

COMBINED = "combined_accuracy"

_STUDENT_95 = 2.353  # with three degrees of freedom
_TAIL = 0.04  # a little under a twentieth, since counts are whole numbers
_STEPS = 1001


class Labelled(NamedTuple):
    """What some labels show. They are taken for a fair sample."""

    right: float
    samples: float

    @classmethod
    def among(cls, signals: Mapping[str, float | None]) -> "Labelled | None":
        accuracy, samples = signals.get(Signal.ACCURACY), signals.get(LABELLED_SAMPLES)
        return cls(accuracy * samples, samples) if accuracy is not None and samples else None


def combine(estimate: Estimate, labelled: Labelled, samples: float) -> Estimate:
    """The posterior of the accuracy on all `samples`, with the estimate as its prior.

    The prior has the heavy tails of Student's t, so labels overrule an estimate that is far off.
    """
    from scipy.special import gammaln

    right, wrong = labelled.right, labelled.samples - labelled.right
    if (rest := samples - labelled.samples) <= 0:
        return Estimate(*[right / labelled.samples] * 3)
    more = np.linspace(0, rest, _STEPS)  # how many of the rest are right
    accuracies = (right + more) / samples
    scale = max(estimate.margin, 1 / samples) / _STUDENT_95
    prior = -2 * np.log1p(np.square((accuracies - estimate.value) / scale) / 3)
    ways = gammaln(more + right + 1) - gammaln(more + 1)
    ways += gammaln(rest - more + wrong + 1) - gammaln(rest - more + 1)
    weights = np.exp(prior + ways - (prior + ways).max())
    below = np.cumsum(weights) / weights.sum()
    value, low, high = np.interp([0.5, _TAIL, 1 - _TAIL], below, accuracies).tolist()
    # Labels without a mistake cannot rule out that there is none, nor the reverse.
    return Estimate(value, low if right else 0.0, high if wrong else 1.0)


def combined_signals(signals: Mapping[str, float | None], samples: float) -> dict[str, float]:
    """Nothing unless there is an estimate, and some of the samples have a label but not all."""
    estimate, labelled = Estimate.among(signals), Labelled.among(signals)
    if estimate is None or labelled is None or labelled.samples >= samples:
        return {}
    return combine(estimate, labelled, samples).signals(COMBINED)
