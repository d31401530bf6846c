"""One model's accuracy on unlabelled inputs."""

from collections.abc import Sequence
from typing import NamedTuple

from monitor.baseline.baseline import Baseline
from monitor.baseline.familiarity import familiarity
from monitor.baseline.labelled import Skill
from monitor.baseline.rehearsal.fit import Readings, crowding
from monitor.domain.moments import Floats, Integers
from monitor.domain.records import Batch
from monitor.scoring.comparing.judges import Judge, soft_labels
from monitor.scoring.comparing.model_pass import FEWEST_JUDGED, Inputs, measure
from monitor.scoring.scorer import Scorer
from monitor.selection.accuracy import Estimate, SoftLabels


class SelfJudged(NamedTuple):
    """A model's predictions, with soft labels."""

    skill: Skill
    labels: SoftLabels
    predictions: Integers
    confident: Floats  # by class, the share of them
    distance: float  # of the inputs from its reference

    @property
    def readings(self) -> Readings:
        usual = float(self.skill.class_accuracy @ self.labels.mix)
        samples, soft = len(self.predictions), self._by_soft_labels.value
        crowded = crowding(samples * self.confident, samples * self.labels.mix)
        return Readings(soft, float(self.confident.sum()), usual, samples, crowded, self.distance)

    @property
    def estimate(self) -> Estimate:
        if self.skill.rehearsal is None:
            return self._by_soft_labels
        return Estimate.around(*self.skill.rehearsal.estimate(self.readings))

    @property
    def _by_soft_labels(self) -> Estimate:
        usual = float(self.skill.class_accuracy @ self.labels.mix)
        # A temperature leaves confidence near accuracy, not at it. The reference shows how near.
        correction = self.skill.accuracy / (self.skill.confidence or 1.0)
        estimate = self.labels.accuracy(self.predictions, usual)
        return Estimate(*(min(correction * each, 1.0) for each in estimate))


def estimate_accuracy(scorer: Scorer, batches: Sequence[Batch]) -> Estimate | None:
    """Estimate from a bounded sample, in two forward passes, or four if the mix is in doubt.

    None without a labelled baseline, with too few samples, or if a score is not finite. Raises
    `BadRecord` if the model refuses the inputs.
    """
    inputs = Inputs(Inputs(batches).judged)
    baseline = scorer.baseline(inputs.segment)
    judged = judge_itself(scorer, baseline, inputs) if baseline else None
    return judged.estimate if judged else None


def estimate_signals(scorer: Scorer, batches: Sequence[Batch]) -> dict[str, float]:
    estimate = estimate_accuracy(scorer, batches)
    return estimate.signals() if estimate else {}


def judge_itself(scorer: Scorer, baseline: Baseline, inputs: Inputs) -> SelfJudged | None:
    """The baseline need not be stored yet."""
    if baseline.skill is None or len(inputs) < FEWEST_JUDGED:
        return None
    seen = measure(scorer, inputs, baseline)
    near = familiarity(seen.tally.moments, baseline)
    if seen.predictions is None or seen.confident is None or near is None:
        return None
    if not (labels := soft_labels([Judge(scorer.model, near, baseline, baseline)], inputs.batches)):
        return None
    return SelfJudged(baseline.skill, labels, seen.predictions, seen.confident, near.distance)
