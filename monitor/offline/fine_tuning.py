"""Which zoo model to fine-tune on a new data set, whatever its classes."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from monitor.domain.errors import BadRecord, ModelError, UsageError
from monitor.domain.moments import Floats, Integers, Tally
from monitor.domain.records import Batch
from monitor.drift.scores import known
from monitor.scoring.comparing.model_pass import Inputs, failure
from monitor.scoring.scorer import Scorer, Scorers, plain_scores
from monitor.selection.transfer import StartingPoint, leep

Criterion = Literal["drift", "leep"]

_MOST_VALUES = 2**24
"""Class probabilities held for LEEP: 16,000 samples of 1,000 classes."""


def order_for_fine_tuning(
    scorers: Scorers,
    batches: Sequence[Batch],
    by: Criterion,
    on_progress: Callable[[str], None] | None = None,
) -> list[StartingPoint]:
    """The whole zoo, best first: lowest drift, or highest LEEP. Models without a score go last."""
    inputs = Inputs(batches)
    if not inputs:
        raise UsageError("there are no inputs to score the zoo on")
    given = [batch.labels for batch in inputs.batches if batch.labels is not None]
    labels = np.concatenate(given) if len(given) == len(inputs.batches) else None
    if by == "leep" and (labels is None or len(np.unique(labels)) < 2):
        raise UsageError(
            "LEEP needs a label for every sample, and at least two classes: give .npz or "
            "safetensors files that hold `inputs` and `labels`, or order by drift"
        )
    sources = []
    for name in scorers.zoo.entries:
        try:
            sources.append(_assess(scorers.get(name), inputs, labels, by))
        except (ModelError, BadRecord) as error:
            sources.append(StartingPoint(name, excluded=failure(name, error)))
        if on_progress:
            on_progress(name)

    def place(source: StartingPoint) -> tuple[bool, float]:
        score = (source.drift or 0.0) if by == "drift" else -(source.leep or 0.0)
        return source.excluded is not None, score

    return sorted(sources, key=place)


def _assess(
    scorer: Scorer, inputs: Inputs, labels: Integers | None, by: Criterion
) -> StartingPoint:
    # A random order, so that files sorted by class are still sampled fairly.
    turn = np.random.default_rng(0).permutation(len(inputs))
    total: Tally | None = None
    kept: list[tuple[Floats, Integers]] = []
    for measurement in scorer.measure(inputs.batches):
        start, tally = total.samples if total else 0, scorer.tally(measurement)
        total = total + tally if total else tally
        if labels is not None and (log_probs := measurement.log_probs) is not None:
            rows = slice(start, total.samples)
            chosen = turn[rows] < _MOST_VALUES // log_probs.shape[1]
            kept.append((log_probs[chosen], labels[rows][chosen]))

    drift = plain_scores(total, scorer.metric).drift if total else None
    score = known(leep(*map(np.concatenate, zip(*kept, strict=True)))) if kept else None
    excluded = None
    if by == "drift" and drift is None:
        excluded = "its drift is not finite"
    elif by == "leep" and score is None:
        excluded = "it gives no class probabilities"
    return StartingPoint(scorer.model.name, drift, score, excluded)
