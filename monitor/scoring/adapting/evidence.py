"""What stand-ins for labels, or real ones, say of a candidate's gain."""

import math
from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.selection.soft_labels import mix_change, probabilities, rescaled

_NORMAL_95 = 1.645
_SKEWED = 0.26  # of the total variation that luck leaves unexplained


class Lead(NamedTuple):
    """A candidate's accuracy less the parent's."""

    value: float
    error: float  # from sampling alone

    @property
    def is_clear(self) -> bool:
        return self.value > _NORMAL_95 * self.error


def lead(truth: Floats, ours: Integers, theirs: Integers, weights: Floats | None = None) -> Lead:
    """`truth` holds each sample's chance of each class.

    >>> lead(np.eye(2)[[0, 0, 1, 1]], np.array([0, 0, 1, 1]), np.array([0, 0, 0, 0]))
    Lead(value=0.5, error=0.25)
    """
    rows = np.arange(len(truth))
    ahead = truth[rows, ours] - truth[rows, theirs]
    shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    value = float(shares @ ahead)
    return Lead(value, math.sqrt(np.square(shares * (ahead - value)).sum()))


def one_hot(labels: Integers, classes: int) -> Floats:
    hot: Floats = (labels[:, None] == np.arange(classes)).astype(np.float64)
    return hot


def vote(mix: Floats, *opinions: Floats) -> Floats:
    """Soft labels if the class mix is `mix`, with an equal say for each opinion.

    Each is first rescaled to the mix, so that a parent that has collapsed onto a few classes still
    tells which samples look most like each.
    """
    logs = [np.log(rescaled(opinion, mix) + 1e-12) for opinion in opinions]
    return rescaled(probabilities(np.mean(logs, axis=0)), mix)


def is_skewed(mix: Floats, usual: Floats, samples: int) -> bool:
    """Whether the mix of so many samples is far from the usual one, beyond the luck of the draw."""
    draws = np.random.default_rng(0).multinomial(samples, usual / usual.sum(), 16) / samples
    luck = np.abs(draws - usual).sum(axis=1).mean() / 2
    return bool(mix_change(mix, usual) - luck > _SKEWED * (1 - luck))
