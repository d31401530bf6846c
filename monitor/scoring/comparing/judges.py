"""Soft labels for unlabelled inputs, from models that see them with the shift undone.

A shift and a change of class mix both move a layer's moments, and only the first must be undone.
So the window is read twice:

1. As if the mix were the usual one: every layer is realigned to the reference. If that is true,
   the predictions now follow the usual mix.
2. If they or the moments suggest another: only the early layers are realigned, which feel the
   shift but know little of classes. The mix is estimated from the predictions, and the pass is
   repeated for that mix.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import structlog

from monitor.baseline.baseline import Baseline
from monitor.baseline.familiarity import Familiarity
from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.moments import Floats, Moments
from monitor.domain.records import Batch
from monitor.scoring.ports import Model
from monitor.selection.accuracy import SoftLabels
from monitor.selection.soft_labels import (
    belief_in_change,
    belief_in_surer,
    concur,
    confidence,
    credibility,
    mix_change,
    pooled,
    probabilities,
    rescaled,
    under_own_mix,
)

log = structlog.get_logger()

_EARLY_LAYERS = 0.6
_UNSEEN_CLASSES = 0.01  # the share left to classes that a reference happened to lack
_LOSS_PER_DEVIATION = 1.25
_WORTH_READING = 0.2  # the change of mix that the moments suggest


@dataclass(frozen=True, eq=False)
class Judge:
    """A classifier whose opinion is asked."""

    model: Model
    familiarity: Familiarity
    baseline: Baseline | None
    lender: Baseline  # a labelled one: its own, or else another model's of the same classes

    @property
    def distance(self) -> float:
        return self.familiarity.distance

    @cached_property
    def prior(self) -> Floats:
        """The class mix that its probabilities presume."""
        baseline = self.baseline or self.lender
        mix = baseline.mixture.mix
        even = max(0.0 if baseline.outdated else baseline.evenness, _UNSEEN_CLASSES)
        return (1 - even) * mix + even / len(mix)

    def opinion(self, batches: Sequence[Batch], mix: Floats, layers: float = 1.0) -> Floats:
        """Its probabilities with the first share of its layers realigned for this class mix."""
        expected = self.baseline.expected(mix) if self.baseline else self._running_statistics()
        depth = len(expected.count)
        count = expected.count * (np.arange(depth) < max(round(layers * depth), 1))
        log_probs = self.model.realign(batches, replace(expected, count=count))
        if not np.isfinite(log_probs.max(axis=1)).all():
            raise ModelError(f"model {self.model.name} gives NaN once its layers are realigned")
        offsets = self.baseline.class_offsets if self.baseline else 0.0
        return probabilities(log_probs / self.lender.temperature + offsets)

    def assurance(self, opinion: Floats, mix: Floats) -> float:
        """Its confidence, as a share of its accuracy on known-good data of this class mix."""
        usual = usual_accuracy(self.lender, mix)
        assert usual is not None
        return confidence(opinion) / max(usual, 1 / len(mix))

    def _running_statistics(self) -> Moments:
        layout = self.familiarity.layout
        ones = np.ones(layout.widths.sum())
        return Moments(layout, np.ones(len(layout.layers)), 0 * ones, ones)


def usual_accuracy(baseline: Baseline | None, mix: Floats) -> float | None:
    """What the model scores on known-good data of this class mix."""
    by_class = baseline.class_accuracy if baseline else None
    return None if by_class is None else float(by_class @ mix)


def soft_labels(judges: Sequence[Judge], batches: Sequence[Batch]) -> SoftLabels | None:
    """Take one pass per judge, or three. The first judge's reference gives the usual mix."""
    opinions = _ask(dict.fromkeys(judges), batches)
    if not opinions:
        return None
    nearest = min(opinions, key=lambda judge: judge.distance)
    judges = [judge for judge in opinions if concur(opinions[nearest], opinions[judge])]
    mix = judges[0].prior
    opinions = _presuming(mix, {judge: opinions[judge] for judge in judges})
    usual = rescaled(_pooled(opinions), mix)

    # A window of one class looks balanced once realigned, but its moments give it away.
    fitted, trust = nearest.familiarity.mix, nearest.familiarity.trust
    distance = statistics.fmean(judge.distance for judge in judges)
    asked = max(belief_in_change(list(opinions.values()), mix, distance), trust)
    start = mix if fitted is None else mix + trust * (fitted - mix)
    is_open = asked or (fitted is not None and mix_change(fitted, mix) > _WORTH_READING)
    if not is_open or not (changed := _read_changed(judges, batches, mix, start)):
        return SoftLabels(usual, usual, belief=0.0)
    labels = under_own_mix(_pooled(changed), mix)
    found, nearest = labels.mean(axis=0), min(changed, key=lambda judge: judge.distance)
    asked = max(asked, belief_in_surer(changed[nearest], opinions[nearest]))
    assurance = nearest.assurance(changed[nearest], found)
    belief = min(asked, credibility(found, mix, nearest.distance, assurance))
    return SoftLabels(usual, labels, belief, withheld=asked - belief)


def _read_changed(
    judges: list[Judge], batches: Sequence[Batch], usual: Floats, start: Floats
) -> dict[Judge, Floats]:
    """The opinions with the early layers realigned, for the mix that a first such pass finds."""
    if not (first := _presuming(usual, _ask(dict.fromkeys(judges, start), batches, _EARLY_LAYERS))):
        return {}
    found = under_own_mix(_pooled(first), usual).mean(axis=0)
    return _presuming(usual, _ask(dict.fromkeys(judges, found), batches, _EARLY_LAYERS))


def _presuming(mix: Floats, opinions: dict[Judge, Floats]) -> dict[Judge, Floats]:
    return {j: probabilities(np.log(probs * mix / j.prior)) for j, probs in opinions.items()}


def _ask(
    mixes: dict[Judge, Floats | None], batches: Sequence[Batch], layers: float = 1.0
) -> dict[Judge, Floats]:
    opinions = {}
    for judge, mix in mixes.items():
        try:
            opinions[judge] = judge.opinion(batches, judge.prior if mix is None else mix, layers)
        except (ModelError, BadRecord) as error:
            log.warning("model_not_realigned", model=judge.model.name, error=str(error))
    return opinions


def _pooled(opinions: dict[Judge, Floats]) -> Floats:
    return pooled(list(opinions.values()), [_LOSS_PER_DEVIATION * j.distance for j in opinions])
