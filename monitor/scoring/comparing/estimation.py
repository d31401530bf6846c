"""One model's accuracy on unlabelled inputs."""

from collections.abc import Sequence

from monitor.baseline.familiarity import familiarity
from monitor.domain.records import Batch
from monitor.domain.signals import Signal
from monitor.scoring.comparing.judges import Judge, soft_labels, usual_accuracy
from monitor.scoring.comparing.model_pass import FEWEST_JUDGED, Inputs, measure
from monitor.scoring.scorer import Scorer
from monitor.selection.accuracy import Estimate


def estimate_accuracy(scorer: Scorer, batches: Sequence[Batch]) -> Estimate | None:
    """Estimate from a bounded sample, in two forward passes, or four if the class mix changed.

    None without a labelled baseline, with too few samples, or if a score is not finite. Raises
    `BadRecord` if the model refuses the inputs.
    """
    inputs = Inputs(Inputs(batches).judged)
    baseline = scorer.baseline(inputs.segment)
    if baseline is None or not baseline.labelled or len(inputs) < FEWEST_JUDGED:
        return None
    tally, predictions, _ = measure(scorer, inputs)
    if predictions is None or (near := familiarity(tally.moments, baseline)) is None:
        return None
    judge = Judge(scorer.model, near, baseline, baseline)
    if (labels := soft_labels([judge], inputs.batches)) is None:
        return None
    estimate = labels.accuracy(predictions, usual_accuracy(baseline, labels.mix))
    # A temperature leaves confidence near accuracy, not at it. The reference shows how near.
    correction = (baseline.accuracy or 0.0) / (baseline.confidence or 1.0)
    return Estimate(*(min(correction * each, 1.0) for each in estimate))


def estimate_signals(scorer: Scorer, batches: Sequence[Batch]) -> dict[str, float]:
    if (estimate := estimate_accuracy(scorer, batches)) is None:
        return {}
    name = Signal.ESTIMATED_ACCURACY.value
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
