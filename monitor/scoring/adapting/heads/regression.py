"""Fitting a head to soft labels in closed form. A head has a row for each class, bias last."""

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.selection.soft_labels import probabilities

_RIDGE = 2.0  # for features of unit mean square length
_RESTRAINT = 1e-4  # keeps the weights of a blend finite when it makes no mistake


def logits(head: Floats, features: Floats) -> Floats:
    return features @ head[:, :-1].T + head[:, -1]


def fit_head(features: Floats, targets: Floats, trusted: Integers, old: Floats | None) -> Floats:
    """Ridge regression, scaled to give log-probabilities, and blended with `old` if given.

    The scale and the blend are those that best predict the `trusted` rows, each left out in turn.
    """
    centre, mix = features.mean(axis=0), targets.mean(axis=0)
    centred = features - centre
    gram = centred @ centred.T
    penalty = _RIDGE * np.trace(gram) / len(gram) + 1e-30
    inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
    duals = inverse @ (targets - mix)
    weights = duals.T @ centred
    heads = [np.column_stack([weights, mix - weights @ centre])]
    left_out = [targets - duals / np.diag(inverse)[:, None]]
    if old is not None:
        debiasing = np.zeros_like(old)
        debiasing[:, -1] = -logits(old, centre[None])[0]
        heads += [old, debiasing]
        left_out += [logits(each, features) for each in heads[1:]]
    return np.tensordot(_blend(np.array(left_out)[:, trusted], targets[trusted]), heads, 1)


def _blend(members: Floats, targets: Floats) -> Floats:
    """The weights of some sets of logits whose sum has the least log loss."""
    from scipy.optimize import minimize

    def loss(weights: Floats) -> tuple[float, Floats]:
        probs = probabilities(np.tensordot(weights, members, 1))
        error = -(targets * np.log(probs)).sum(axis=1).mean()
        slopes = np.tensordot(members, probs - targets, 2) / len(targets)
        return error + _RESTRAINT * weights @ weights, slopes + 2 * _RESTRAINT * weights

    bounds = [(0, None)] * len(members)
    weights: Floats = minimize(loss, np.ones(len(members)), jac=True, bounds=bounds).x
    return weights
