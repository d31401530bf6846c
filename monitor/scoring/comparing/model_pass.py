"""One model's pass over the inputs of a selection, reduced to what outlives the model."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import structlog

from monitor.baseline.baseline import Baseline
from monitor.baseline.familiarity import Familiarity, familiarity
from monitor.domain.decisions import Candidate
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.moments import Floats, Integers, Tally
from monitor.domain.records import NO_SEGMENT, Batch, is_text
from monitor.domain.signals import Signal
from monitor.scoring.scorer import Scorer, Scorers
from monitor.selection.accuracy import UNLABELLED
from monitor.selection.eligibility import Profile

log = structlog.get_logger()

FEWEST_JUDGED = 16
"""Fewer samples say too little of a layer's moments to undo a shift."""

MOST_JUDGED = 512


class Inputs:
    """The samples that models are compared on."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        # A probe's moments describe only the model that was serving.
        self.batches = [replace(batch, probed=None) for batch in batches if len(batch)]

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    @property
    def preprocessed(self) -> bool:
        """Whether any of them bypass `preprocess`."""
        arrays = (array for batch in self.batches for array in batch[:1].arrays)
        return any(array.dtype != np.uint8 and not is_text(array) for array in arrays)

    @cached_property
    def segment(self) -> str:
        """The one that they all belong to, if there is one."""
        segments = {batch.segment for batch in self.batches}
        return segments.pop() if len(segments) == 1 else NO_SEGMENT

    @cached_property
    def judged_rows(self) -> Integers:
        """A bounded sample, the same every time. Up to half of it is kept for labelled rows."""
        order = np.random.default_rng(0).permutation(len(self))
        first = order[self._all_labels[order] != UNLABELLED][: MOST_JUDGED // 2]
        return np.sort(np.concatenate([first, order[~np.isin(order, first)]])[:MOST_JUDGED])

    @cached_property
    def judged(self) -> list[Batch]:
        sample, start = [], 0
        for batch in self.batches:
            rows = self.judged_rows - start
            rows = rows[(rows >= 0) & (rows < len(batch))]
            sample.append(batch if len(rows) == len(batch) else batch[rows])
            start += len(batch)
        return [batch for batch in sample if len(batch)]

    @property
    def labels(self) -> Integers:
        """Of the judged rows, `UNLABELLED` where there is none."""
        return self._all_labels[self.judged_rows]

    @cached_property
    def _all_labels(self) -> Integers:
        own = (np.full(len(b), UNLABELLED) if b.labels is None else b.labels for b in self.batches)
        return np.concatenate([np.empty(0, np.int64), *own])


class Seen(NamedTuple):
    """What a plain pass shows. All but the tally need every sample to be classified."""

    tally: Tally
    predictions: Integers | None = None
    classes: int | None = None
    confident: Floats | None = None  # by class, the share over a labelled baseline's threshold


@dataclass(frozen=True, eq=False)
class ModelPass:
    candidate: Candidate
    profile: Profile
    familiarity: Familiarity | None = None
    predictions: Integers | None = None  # of the judged rows; None unless it is a classifier
    labelled: bool = False  # whether its baseline is
    known_classes: frozenset[int] = frozenset()  # those in a labelled reference
    confident: Floats | None = None
    evenness: float = 1.0  # its baseline's: near 1, a class may be missing from it by chance

    @property
    def name(self) -> str:
        return self.candidate.name


def run_model(scorers: Scorers, name: str, inputs: Inputs) -> ModelPass:
    """Score one model. One that does not load, or refuses the inputs, is excluded for that."""
    entry = scorers.zoo.entries[name]
    candidate = Candidate(name, accuracy=entry.accuracy)
    names = entry.classes if isinstance(entry.classes, tuple) else None
    profile = Profile(name, entry.accuracy, names, entry.class_count, entry.preprocess)
    try:
        scorer = scorers.candidate(name)
        candidate = replace(candidate, version=scorer.model.version)
        baseline = scorer.baseline(inputs.segment)
        tally, predictions, width, confident = measure(scorer, inputs, baseline)
    except (ModelError, BadRecord) as error:
        return ModelPass(replace(candidate, excluded=failure(name, error)), profile)

    scores = scorer.assess(tally, inputs.segment)
    accuracy = baseline.accuracy if baseline and entry.accuracy is None else entry.accuracy
    return ModelPass(
        replace(
            candidate,
            drift=scores.drift,
            accuracy=accuracy,
            adjusted_drift=scores.value(Signal.ADJUSTED_DRIFT),
            p_value=scores.value(Signal.P_VALUE),
            excluded="its drift is not finite" if scores.drift is None else None,
        ),
        replace(
            profile,
            accuracy=accuracy,
            class_count=width or entry.class_count,
            frozen=scorer.model.frozen,
            calibrated=baseline is not None,
        ),
        familiarity(tally.moments, baseline),
        None if predictions is None else predictions[inputs.judged_rows],
        labelled=baseline is not None and baseline.labelled,
        known_classes=_known_classes(baseline),
        confident=confident,
        evenness=baseline.evenness if baseline else 1.0,
    )


def run_model_on_each(scorers: Scorers, name: str, parts: Sequence[Inputs]) -> list[ModelPass]:
    """A model that does not load is waited for once, not for each part."""
    first = run_model(scorers, name, parts[0])
    loads = first.candidate.version is not None
    return [first, *(run_model(scorers, name, part) if loads else first for part in parts[1:])]


def measure(scorer: Scorer, inputs: Inputs, baseline: Baseline | None) -> Seen:
    tallies: list[Tally] = []
    predictions, widths, confident = [], set(), []
    for measurement in scorer.measure(inputs.batches):
        tally = baseline.prepare(measurement).tally() if baseline else scorer.tally(measurement)
        tallies = [reduce(operator.add, tallies, tally)]
        log_probs = measurement.log_probs
        if log_probs is None or not np.isfinite(log_probs.max(axis=1)).all():
            widths.add(0)
            continue
        widths.add(log_probs.shape[1])
        predictions.append(log_probs.argmax(axis=1))
        if baseline and baseline.skill:
            confident.append(baseline.skill.confident(log_probs))
    if not tallies:
        raise BadRecord(Cause.EMPTY, "there are no samples")
    if len(widths) > 1 or not (width := widths.pop()):
        return Seen(tallies[0])
    shares = np.sum(confident, axis=0) / len(inputs) if confident else None
    return Seen(tallies[0], np.concatenate(predictions), width, shares)


def failure(name: str, error: ModelError | BadRecord) -> str:
    """Log that a model could not be scored, and say why."""
    log.warning("model_not_scored", model=name, error=str(error))
    return f"it refuses the inputs: {error}" if isinstance(error, BadRecord) else str(error)


def _known_classes(baseline: Baseline | None) -> frozenset[int]:
    if baseline is None or not baseline.labelled or baseline.mix is None:
        return frozenset()
    return frozenset(np.flatnonzero(baseline.mix).tolist())
