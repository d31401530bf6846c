"""How much a shift hurts: from labels if there are enough, or else estimated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.diagnosis.changes import Property
from monitor.diagnosis.summary import AccuracyNow, Diagnosis
from monitor.domain.records import Batch
from monitor.domain.windows import Window
from monitor.scoring.comparing.estimation import estimate_accuracy
from monitor.scoring.diagnosing.examination import Examination
from monitor.scoring.scorer import Scorer
from monitor.selection.accuracy import UNLABELLED, Estimate
from monitor.selection.few_labels import COMBINED, Labelled

_ENOUGH_LABELS = 30
_NO_LABELS = "Accuracy is not estimated: that needs `drift-monitor calibrate` on labelled samples."


def stored_accuracy(windows: Sequence[Window]) -> AccuracyNow | None:
    """What the newest window that has one says."""
    for signals in (window.scores.signals for window in reversed(windows)):
        value, low, high = (signals.get(COMBINED + end) for end in ("", "_low", "_high"))
        if value is not None and low is not None and high is not None:
            return AccuracyNow(value, low, high, "both")
        if (labelled := Labelled.among(signals)) and labelled.samples >= _ENOUGH_LABELS:
            return AccuracyNow.counted(*labelled)
        if estimate := Estimate.among(signals):
            return AccuracyNow(*estimate, "estimate")
    return None


def labelled_accuracy(batches: Sequence[Batch], found: Examination) -> AccuracyNow | None:
    labels = np.concatenate(
        [np.full(len(each), UNLABELLED) if each.labels is None else each.labels for each in batches]
    )
    known = [s for s in found.ranked if s.prediction is not None and labels[s.place] != UNLABELLED]
    right = sum(bool(sample.prediction == labels[sample.place]) for sample in known)
    return AccuracyNow.counted(right, len(known)) if len(known) >= _ENOUGH_LABELS else None


def estimated_accuracy(scorer: Scorer, batches: Sequence[Batch]) -> AccuracyNow | None:
    if (estimate := estimate_accuracy(scorer, batches)) is None:
        return None
    value, low, high = map(float, estimate)
    return AccuracyNow(value, low, high, "estimate")


def with_accuracy(
    diagnosis: Diagnosis, accuracy: AccuracyNow | None, scorer: Scorer, segment: str
) -> Diagnosis:
    baseline = scorer.baseline(segment)
    usual = baseline.accuracy if baseline and baseline.labelled else scorer.entry.accuracy
    if accuracy is None:
        is_classifier = any(each["prediction"] is not None for each in diagnosis.examples)
        is_wanting = is_classifier and not (baseline and baseline.labelled)
        return replace(diagnosis, notes=[*diagnosis.notes, *[_NO_LABELS] * is_wanting])
    # A model may be right about a frozen picture, which has nothing to do with the scene.
    is_frozen = any(change.property is Property.FROZEN for change in diagnosis.changes)
    if is_frozen and accuracy.source == "estimate":
        return diagnosis
    return replace(diagnosis, accuracy=replace(accuracy, usual=usual))
