"""What changed in some inputs, and which of them show it most."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from monitor.alerts.sequential import DEFAULT_MIN_EFFECT
from monitor.baseline.baseline import EFFECT_SIZE, Baseline
from monitor.diagnosis.changes import Change
from monitor.diagnosis.classes import ClassShares, class_change
from monitor.diagnosis.norms import PropertyNorm, Traits
from monitor.diagnosis.ranking import shift_scores, softened
from monitor.diagnosis.usual import (
    CONTENT,
    FEWEST_DIAGNOSED,
    UNEXPLAINED,
    Form,
    Usual,
    input_changes,
)
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Integers, Measurement, Tally
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.domain.signals import CLASS_AMOUNTS, Scores, Signal
from monitor.drift.scores import channel_scores
from monitor.scoring.diagnosing.learning import predictions_of
from monitor.scoring.diagnosing.properties import PropertyReader
from monitor.scoring.scorer import Scorer

_SHIFTED = 0.003  # the p-value below which a change is spoken of


class ShiftedSample(NamedTuple):
    place: int  # counts through the batches
    shift: float  # along the window's own shift, in deviations of clean samples
    prediction: int | None
    confidence: float | None

    def as_json(self) -> dict[str, float | None]:
        return {"shift": self.shift, "prediction": self.prediction, "confidence": self.confidence}


@dataclass(frozen=True)
class Examination:
    changes: Sequence[Change]  # the most telling first; empty when nothing changed
    ranked: Sequence[ShiftedSample]  # every sample, the most shifted first
    scores: Scores
    knows_usual: bool  # whether the plain properties could be compared
    classes: int = 0  # 0 unless the model is a classifier


def examine(
    scorer: Scorer,
    batches: Sequence[Batch],
    segment: str = NO_SEGMENT,
    usual: Usual | None = None,
    drifted: bool = False,
) -> Examination:
    """One forward pass over samples in the order in which they came. Raises `BadRecord`.

    `usual` stands in for the baseline's. Without a baseline, `drifted` is the only word on whether
    the inputs moved, and it may be owed to the class mix.
    """
    batches = [replace(batch, probed=None) for batch in batches if len(batch)]
    if not batches:
        raise BadRecord(Cause.EMPTY, "there are no samples")
    baseline = scorer.baseline(segment)
    usual = usual or (baseline.usual if baseline else None)
    seen = _Pass(scorer, baseline, batches, segment)
    scores = scorer.assess(seen.tally, segment)
    mix = _class_change(scorer, baseline, usual, seen)
    shifted = _verdict(scores) if baseline else (drifted and not mix) or None

    changes, departures = [], [seen.departures]
    reader = PropertyReader(scorer, usual)
    found = _traits(reader, usual, batches, seen.classes) if usual else None
    if found:
        form, norm, traits = found
        departures.append(softened(norm.standardised(traits)))
        if len(traits) >= FEWEST_DIAGNOSED:
            frames = baseline.frames if baseline else 1.0
            changes = input_changes(form, norm, traits, shifted, frames, reader.columns)
    if shifted and not changes:
        changes = [CONTENT if found and len(seen.classes) >= FEWEST_DIAGNOSED else UNEXPLAINED]
    ranked = seen.ranked(shift_scores(np.hstack(departures)))
    changes = [*changes, *filter(None, [mix])]
    return Examination(changes, ranked, scores, found is not None, seen.class_count)


class _Pass:
    """What is kept of each sample's measurement, since a large model's moments fill memory."""

    def __init__(
        self, scorer: Scorer, baseline: Baseline | None, batches: Sequence[Batch], segment: str
    ) -> None:
        tallies: list[Tally] = []
        classes, confidences, departures = [], [], []
        self.class_count = 0
        for piece in scorer.measure(batches):
            tallies = [reduce(operator.add, tallies, scorer.tally(piece, segment))]
            classes.append(predictions_of(piece))
            departures.append(baseline.departures(piece) if baseline else _drifts(scorer, piece))
            if piece.log_probs is not None:
                self.class_count = piece.log_probs.shape[1]
                confidences.append(np.exp(piece.log_probs.max(axis=1)))
        self.tally, self.classes = tallies[0], np.concatenate(classes)
        self.departures: Floats = np.concatenate(departures)
        self._confidences = np.concatenate(confidences) if confidences else None
        if baseline is None:
            self.departures /= 1 + np.median(self.departures)

    def ranked(self, shifts: Floats) -> list[ShiftedSample]:
        def sample(place: int) -> ShiftedSample:
            if self._confidences is None or not np.isfinite(self._confidences[place]):
                return ShiftedSample(place, float(shifts[place]), None, None)
            predicted = int(self.classes[place]), float(self._confidences[place])
            return ShiftedSample(place, float(shifts[place]), *predicted)

        return [sample(place) for place in np.argsort(-shifts, kind="stable").tolist()]


def _drifts(scorer: Scorer, measurement: Measurement) -> Floats:
    """Each sample's own distance from the running statistics."""
    with np.errstate(all="ignore"):
        scores = channel_scores(measurement.mean, measurement.var, scorer.metric)
        drifts: Floats = measurement.layout.per_layer(scores).mean(axis=1, keepdims=True)
        return np.sqrt(drifts)


def _verdict(scores: Scores) -> bool | None:
    p_value, effect = scores.value(Signal.P_VALUE), scores.signals.get(EFFECT_SIZE)
    if p_value is None or effect is None:
        return None
    return p_value < _SHIFTED and effect >= DEFAULT_MIN_EFFECT


def _traits(
    reader: PropertyReader, usual: Usual, batches: Sequence[Batch], classes: Integers
) -> tuple[Form, PropertyNorm, Traits] | None:
    """None if the samples are not of the form that was learned."""
    route = reader.as_sent(batches) if Form.PIXELS in usual.norms else []
    route = route or reader.as_fed(batches)
    if not route or (norm := usual.norms.get(route[0].form)) is None:
        return None
    if any((rows.form, rows.names) != (route[0].form, norm.names) for rows in route):
        return None
    values = np.concatenate([rows.values for rows in route])
    values = np.where(np.isfinite(values), values, norm.mean)
    return route[0].form, norm, Traits(norm.names, values, classes)


def _class_change(
    scorer: Scorer, baseline: Baseline | None, usual: Usual | None, seen: _Pass
) -> Change | None:
    frames, samples = baseline.frames if baseline else 1.0, seen.tally.samples
    amounts = seen.tally.totals.get(CLASS_AMOUNTS)
    known = usual if usual and usual.mix is not None else baseline
    if seen.class_count and known and known.mix is not None:
        before, after = known.mix, np.bincount(seen.classes, minlength=seen.class_count) / samples
    elif amounts and baseline and baseline.class_amounts:
        known, before, after = baseline, baseline.class_amounts.mean, amounts.sum
    else:
        return None
    if not before.any() or not after.any():
        return None
    return class_change(
        ClassShares(before / before.sum(), max(known.samples / frames, 1)),
        ClassShares(after / after.sum(), max(samples / frames, 1)),
        scorer.class_names,
    )
