"""How well a model should fine-tune to new labels."""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats, Integers


@dataclass(frozen=True)
class StartingPoint:
    """A zoo model as a starting point for fine-tuning."""

    name: str
    drift: float | None = None
    leep: float | None = None  # None without labels, or unless the model is a classifier
    excluded: str | None = None  # why it has no place in the order


def leep(log_probs: Floats, labels: Integers) -> float:
    """Log expected empirical prediction (Nguyen et al., arXiv 2002.12462); higher is better.

    It is the mean log-likelihood of the new labels when each of the model's own classes stands
    for the labels that it coincides with, so it is at most 0.

    >>> round(leep(np.log([[0.5, 0.5], [0.5, 0.5]]), np.array([3, 7])), 3)
    -0.693
    """
    probs = np.exp(log_probs)
    _, index = np.unique(labels, return_inverse=True)
    joint = np.zeros((index.max() + 1, probs.shape[1]))
    np.add.at(joint, index, probs)
    label_given_class = joint / np.maximum(joint.sum(axis=0), np.finfo(float).tiny)
    return float(np.log(np.einsum("nk,nk->n", probs, label_given_class[index])).mean())
