"""Inputs whose features lie close together tend to share a class, even when the head errs.

Spreading opinions among neighbours follows Zhu and Ghahramani (2002).
"""

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.scoring.adapting.evidence import one_hot
from monitor.selection.soft_labels import probabilities, rescaled

_NEIGHBOURS = 8
_ROUNDS = 5
_OWN_SAY, _NEIGHBOURS_SAY = 0.5, 4.0
_DOUBT = 1e-3  # so that neighbours can overrule a model that is sure


class Neighbours:
    """Of each input among the others, by the cosine of their centred features."""

    def __init__(self, features: Floats) -> None:
        centred = features - features.mean(axis=0)
        unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
        cosines = unit @ unit.T - 3 * np.eye(len(unit))
        nearest = np.argsort(-cosines, axis=1)[:, : min(_NEIGHBOURS, len(unit) - 1)]
        links = np.zeros_like(cosines)
        np.put_along_axis(links, nearest, 1, axis=1)
        links += links.T
        self._shares: Floats = links / links.sum(axis=1, keepdims=True)

    def opinion(self, probs: Floats) -> Floats:
        """For each input, the mean of its neighbours' rows. Its own has no say."""
        return self._shares @ probs

    def spread(self, probs: Floats, mix: Floats | None, labels: Integers | None = None) -> Floats:
        """Soft labels on which neighbours agree, with this class mix if one is given.

        Real `labels` stand. They are negative where there is none.
        """

        def settled(rows: Floats) -> Floats:
            rows = rows if mix is None else rescaled(rows, mix)
            if labels is None:
                return rows
            return np.where(labels[:, None] < 0, rows, one_hot(labels, rows.shape[1]))

        own = soft = settled(probs)
        for _ in range(_ROUNDS):
            votes = _OWN_SAY * np.log(own + _DOUBT) + _NEIGHBOURS_SAY * self.opinion(soft)
            soft = settled(probabilities(votes))
        return soft

    def cohesion(self, soft: Floats) -> float:
        """Cohen's kappa between the classes of neighbours: 1 if no link crosses a boundary."""
        hard = one_hot(soft.argmax(axis=1), soft.shape[1])
        chance = np.square(hard.mean(axis=0)).sum()
        return float(
            ((hard * self.opinion(hard)).sum(axis=1).mean() - chance) / (1 - chance + 1e-9)
        )
