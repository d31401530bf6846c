"""A new head. After a natural shift, features often tell classes apart better than the old one."""

from functools import cached_property

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.scoring.adapting.episode import Attempt, Episode
from monitor.scoring.adapting.evidence import Lead, lead
from monitor.scoring.adapting.heads.neighbours import Neighbours
from monitor.scoring.adapting.heads.regression import fit_head, logits
from monitor.scoring.adapting.samples import folds
from monitor.selection.soft_labels import probabilities, rescaled

_FOLDS = 8
_INPUTS_A_CLASS, _LABELS_A_CLASS = 8, 3
_MOST_FEATURES = 16_384
_SAME_OUTPUTS = 0.05  # in total variation, which leaves room for bfloat16
_TORN = 0.05  # the cohesion that the usual class mix may cost
_BEYOND_BIAS = 0.03


def can_find_clusters(episode: Episode) -> bool:
    return len(episode) >= _INPUTS_A_CLASS * len(episode.prior)


def can_learn_labels(episode: Episode) -> bool:
    labels = episode.labels[episode.labelled_rows]
    return len(labels) >= _LABELS_A_CLASS * len(np.unique(labels))


def features_of(episode: Episode, base: Attempt) -> Floats | None:
    """None unless the model ends in a dense layer whose outputs are the model's."""
    features = episode.draft.features(base.changes, episode.batches)
    if features is None or features.shape[1] > _MOST_FEATURES or not np.isfinite(features).all():
        return None
    head = episode.draft.head(base.changes)
    if len(head) != len(episode.prior):
        return None
    if base.changes:  # its own outputs are those of its halves
        return features
    gaps = probabilities(logits(head, features)) - probabilities(base.log_probs)
    return features if np.abs(gaps).sum(axis=1).mean() / 2 < _SAME_OUTPUTS else None


class Heads:
    """The heads that can be put on the features of one candidate, their base."""

    def __init__(self, episode: Episode, base: Attempt, features: Floats) -> None:
        self._episode, self._base, self._features = episode, base, features
        self._old = episode.draft.head(base.changes)
        self._probs = episode.calibrated(logits(self._old, features))

    @cached_property
    def cohesion(self) -> float:
        """How well the features keep classes apart, if their mix is the usual one."""
        return self._cohesion(self._episode.prior)

    def from_clusters(self) -> tuple[Attempt, Lead] | None:
        """The head for the usual class mix and its gain, unless the clusters speak against it.

        A wrong mix tears clusters apart. The judges of an input are its neighbours, as the base
        sees them. They must prefer the head to the base with its bias removed, or else all of the
        gain would rest on the mix.
        """
        episode, prior = self._episode, self._episode.prior
        if self.cohesion < self._cohesion(None) - _TORN:
            return None
        attempt = self._cross_fitted("clusters", "a head fitted to the inputs' clusters", None)
        debiased = rescaled(self._probs, prior)
        judges = self._neighbours.opinion(debiased)
        beyond = lead(judges, attempt.predictions, debiased.argmax(axis=1))
        if not (beyond.is_clear and beyond.value >= _BEYOND_BIAS):
            return None
        return attempt, lead(judges, attempt.predictions, episode.predictions)

    def from_labels(self) -> Attempt:
        text = f"a head fitted to {len(self._episode.labelled_rows)} labels"
        return self._cross_fitted("labels", text, self._episode.labels)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._features)

    def _cohesion(self, mix: Floats | None) -> float:
        return self._neighbours.cohesion(self._neighbours.spread(self._probs, mix))

    def _cross_fitted(self, method: str, text: str, labels: Integers | None) -> Attempt:
        episode, base = self._episode, self._base
        everything, scores = np.arange(len(episode)), np.empty_like(self._probs)
        # Labels may all lie in one record, so they are dealt out first.
        order = everything if labels is None else np.argsort(labels < 0, kind="stable")
        for held in (order[fold] for fold in folds(len(episode), _FOLDS)):
            head = self._fit(np.setdiff1d(everything, held), labels)
            scores[held] = logits(head, self._features[held])
        changes = episode.draft.with_head(base.changes, self._fit(everything, labels))
        text = f"{base.text} and {text}" if base.changes else text
        return Attempt(method, text, changes, np.log(probabilities(scores)))

    def _fit(self, rows: Integers, labels: Integers | None) -> Floats:
        """The derived model inherits its parent's temperature, so the head is scaled by that."""
        episode, features = self._episode, self._features[rows]
        episode.budget.pulse()
        neighbours, prior = Neighbours(features), episode.prior
        if labels is None:
            soft = neighbours.spread(self._probs[rows], prior)
            head = fit_head(features, soft, np.arange(len(rows)), None)
        else:
            known = np.flatnonzero((labels := labels[rows]) >= 0)
            mix = (np.bincount(labels[known], minlength=len(prior)) + prior) / (len(known) + 1)
            head = fit_head(
                features, neighbours.spread(self._probs[rows], mix, labels), known, self._old
            )
        return head * (episode.baseline.temperature if episode.baseline else 1.0)
