"""One model's pass over the inputs of a selection, reduced to what outlives the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import structlog

from monitor.domain.decisions import Candidate
from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.moments import Integers, Tally
from monitor.domain.records import Batch
from monitor.domain.signals import Signal
from monitor.service.scorer import Scorer, Scorers
from monitor.swap.eligibility import Profile

log = structlog.get_logger()


@dataclass(frozen=True, eq=False)
class Showing:
    candidate: Candidate
    profile: Profile
    predictions: Integers | None = None  # None unless the model is a classifier
    labelled: bool = False  # whether its baseline is


def inputs_only(batches: Sequence[Batch]) -> list[Batch]:
    """Drop probes' moments, which describe only the model that was serving."""
    return [replace(batch, probed=None) for batch in batches if len(batch)]


def show(scorers: Scorers, name: str, batches: Sequence[Batch]) -> Showing:
    """Score one model. One that does not load, or refuses the inputs, is excluded for that."""
    entry = scorers.zoo.entries[name]
    candidate = Candidate(name, accuracy=entry.accuracy)
    try:
        scorer = scorers.get(name)
        candidate = replace(candidate, version=scorer.model.version)
        tally, predictions, outputs = _measure(scorer, batches)
    except (ModelError, BadRecord) as error:
        log.warning("candidate_not_scored", model=name, error=str(error))
        cause = f"it refuses the inputs: {error}" if isinstance(error, BadRecord) else str(error)
        return Showing(replace(candidate, excluded=cause), Profile(name))

    scores, baseline = scorer.assess(tally), scorer.baseline()
    if entry.accuracy is None and baseline is not None:
        candidate = replace(candidate, accuracy=baseline.accuracy)
    candidate = replace(
        candidate,
        drift=scores.drift,
        adjusted_drift=scores.value(Signal.ADJUSTED_DRIFT),
        p_value=scores.value(Signal.P_VALUE),
        excluded="its drift is not finite" if scores.drift is None else None,
    )
    profile = Profile(
        name,
        candidate.accuracy,
        classes=entry.classes if isinstance(entry.classes, tuple) else None,
        outputs=entry.class_count or outputs,
        preprocess=entry.preprocess,
        frozen=scorer.model.frozen,
        calibrated=baseline is not None,
    )
    return Showing(candidate, profile, predictions, baseline is not None and baseline.labelled)


def _measure(scorer: Scorer, batches: Sequence[Batch]) -> tuple[Tally, Integers | None, int | None]:
    total, predictions, outputs = None, [], None
    for measurement in scorer.measure(batches):
        tally = scorer.tally(measurement)
        total = tally if total is None else total + tally
        if measurement.log_probs is not None:
            predictions.append(measurement.log_probs.argmax(axis=1))
            outputs = measurement.log_probs.shape[1]
    assert total is not None
    return total, np.concatenate(predictions) if predictions else None, outputs
