"""Class probabilities turned into stand-ins for labels. Every array is (samples, classes)."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.moments import Floats

_ROUNDS = 40
_SKEW = 0.2
_STRAYING = (0.075, 0.225)  # χ² divergence for each squared deviation of shift: no belief, and full
_SURER = 0.04  # in mean confidence
_ASSURED = (0.6, 0.8)
_ASSURANCE_PER_DEVIATION = 0.5
_CONCURRING = 2 / 3
_LEAST = 1e-7  # no class is ruled out altogether


def probabilities(logits: Floats) -> Floats:
    """A softmax that leaves every class a chance."""
    return _normalised(np.exp(logits - logits.max(axis=1, keepdims=True)) + _LEAST)


def belief_in_change(opinions: Sequence[Floats], mix: Floats, distance: float) -> float:
    """How far to believe, from 0 to 1, that the class mix is no longer `mix`.

    The opinions were formed as if it still were, so they should average to it, but for the luck
    of the draw. The shift that was undone, `distance` standard deviations long, leaves an error
    too: a χ² divergence of up to about a seventh of its square is put down to that.
    """
    consensus = probabilities(np.log(opinions).mean(axis=0))
    luck = consensus.var(axis=0) / len(consensus)
    divergence = (np.square(consensus.mean(axis=0) - mix) - luck) @ (1 / mix)
    return float(np.interp(divergence / max(distance**2, _LEAST), _STRAYING, [0, 1]))


def belief_in_surer(changed: Floats, usual: Floats) -> float:
    """How far to believe in a new mix because a model is surer when it is realigned for that.

    Realigning to the usual mix spreads a few classes over all. In a shallow or a LayerNorm network
    it does that so evenly that only the lost confidence shows.
    """
    return float(np.interp(confidence(changed) - confidence(usual), [0, _SURER], [0, 1]))


def confidence(opinion: Floats) -> float:
    return float(opinion.max(axis=1).mean())


def credibility(found: Floats, mix: Floats, distance: float, assurance: float) -> float:
    """The most belief that the class mix `found` deserves, from 0 to 1.

    Far from its data, a model tends to collapse onto a few classes, which looks like a new mix.
    So the larger the change and the longer the distance, the less the predictions prove. A model
    that has collapsed is also unsure once it is realigned, and one that is shown a few classes is
    not: `assurance` is its confidence then, as a share of its usual accuracy on those classes.
    """
    suspicion = _ASSURANCE_PER_DEVIATION * distance * mix_change(found, mix)
    return float(np.interp(assurance - suspicion, _ASSURED, [0, 1]))


def mix_change(one: Floats, other: Floats) -> float:
    """The total variation between two class mixes."""
    return float(np.abs(one - other).sum() / 2)


def under_own_mix(probs: Floats, prior: Floats) -> Floats:
    """Move probabilities that presume the mix `prior` to the mix that they themselves point to.

    This is the EM of Saerens et al. (2002), except that a sample learns the mix from the others
    alone: with more classes than samples, each would otherwise confirm its own guess.
    """
    likelihood, labels = probs / prior, probs
    for _ in range(_ROUNDS):
        others = labels.sum(axis=0) - labels
        labels = _normalised(likelihood * (_concentration(labels, others, prior) * prior + others))
    return labels


def _concentration(labels: Floats, others: Floats, prior: Floats) -> float:
    """The weight of a Dirichlet around `prior` whose samples share a class as often as these do.

    It is never more than that of Dirichlet(0.2), the skew that windows are allowed.
    """
    pairs = len(labels) * (len(labels) - 1)
    excess = np.einsum("nk,nk->k", labels, others) @ (1 / prior) / pairs - 1
    return float(min(_SKEW / (prior @ prior), (len(prior) - 1) / max(excess, _LEAST)))


def rescaled(probs: Floats, mix: Floats) -> Floats:
    """Reweigh the classes until the rows average to `mix`, as Sinkhorn's iteration does.

    A unit normal prior on the log weights leaves alone the classes that have too few samples to
    show a bias.
    """
    wanted, log_weights = len(probs) * mix, np.zeros(len(mix))
    for _ in range(_ROUNDS):
        weights = np.exp(log_weights)
        held = weights * (probs.T @ (1 / (probs @ weights)))
        log_weights += (wanted - held - log_weights) / (np.maximum(wanted, held) + 1)
    return _normalised(probs * np.exp(log_weights))


def pooled(opinions: Sequence[Floats], handicaps: Sequence[float]) -> Floats:
    """The weighted geometric mean that should have the least log loss.

    Its loss is the weighted mean of the members' losses, less a term that grows with their
    disagreement and needs no labels. A calibrated member's loss is its entropy; its handicap is
    added to that. So skill earns weight, and models that share their mistakes share one vote.
    """
    if len(opinions) == 1:
        return opinions[0]
    from scipy.optimize import minimize

    logs = np.log(np.array(opinions) + _LEAST)
    losses = handicaps - np.einsum("jnk,jnk->j", opinions, logs) / logs.shape[1]

    def loss(weights: Floats) -> tuple[float, Floats]:
        product = np.exp(np.tensordot(weights, logs, 1))
        slopes = np.tensordot(logs, _normalised(product), 2) / len(product)
        return weights @ losses + np.log(product.sum(axis=1)).mean(), losses + slopes

    weights = minimize(
        loss,
        np.full(len(logs), 1 / len(logs)),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(logs),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    ).x
    return probabilities(np.tensordot(weights, logs, 1))


def concur(one: Floats, other: Floats) -> bool:
    """Whether two models can be right about as often as they claim.

    Even independent ones agree as often as both are right. Far less means that one of them was
    made for other data.
    """
    agreement = one[np.arange(len(one)), other.argmax(axis=1)].mean()
    return bool(agreement >= _CONCURRING * confidence(one) * confidence(other))


def _normalised(rows: Floats) -> Floats:
    shares: Floats = rows / rows.sum(axis=1, keepdims=True)
    return shares
