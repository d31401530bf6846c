"""The last check of a probation: what the labels of its windows say."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from monitor.domain.swaps import Evidence, Swap
from monitor.domain.windows import Window
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import label_signals
from monitor.selection.accuracy import NORMAL_95, Estimate
from monitor.selection.few_labels import Labelled, combine
from monitor.store import labels, windows
from monitor.store.database import Database
from monitor.swaps.events import Judged, SwapEvent
from monitor.swaps.policy import Accuracy, Verdict, judge_labels


def judge_by_labels(
    database: Database, stream: Stream, swap: Swap, now: datetime
) -> SwapEvent | None:
    """None while more labels may come."""
    evidence, settings = swap.evidence, stream.settings
    with database.read() as tx:
        earlier = windows.by_id(tx, evidence.windows)
        later = windows.by_id(tx, evidence.probation_windows)
        delayed = labels.load_totals(tx, stream.name, [each.key for each in (*earlier, *later)])
    fewest = settings.labels.min_samples if settings.labels else 1
    then, since = (_labelled(some, delayed, fewest) for some in (earlier, later))
    before = _combined(earlier, then) if then else _estimate(evidence, swap.from_model)
    # An estimate chose the new model, so only labels may speak for it.
    after = since and Accuracy(since.right / since.samples, round(since.samples))
    if before and after and judge_labels(before, after, settings.swap.policy) is Verdict.FAILED:
        why = f"labels show {after.value:.0%} accuracy, against {before.value:.0%} before the swap"
        return Judged(Verdict.FAILED, why, evidence)
    complete = before and after and after.samples >= sum(window.samples for window in later)
    if settings.labels and not complete and now - swap.phase_time < settings.labels.wait:
        return None
    if evidence.probation or complete:
        return Judged(Verdict.PASSED, "", evidence)
    return Judged(Verdict.UNKNOWN, "neither a comparison nor labels were to be had", evidence)


def _labelled(
    some: Sequence[Window], delayed: Mapping[str, labels.Totals], fewest: int
) -> Labelled | None:
    """Labels too few to give any one window an accuracy still count, if all of them are enough."""
    shown = [Labelled.among(window.scores.signals) for window in some]
    found = [
        own or Labelled.among(label_signals(delayed.get(window.key, {})))
        for window, own in zip(some, shown, strict=True)
    ]
    right, samples = np.sum([(0, 0), *filter(None, found)], axis=0).tolist()
    return Labelled(right, samples) if any(shown) or samples >= max(fewest, 1) else None


def _combined(some: Sequence[Window], labelled: Labelled) -> Accuracy:
    """With the windows' estimates, the labels count as more than they are."""
    samples = sum(window.samples for window in some)
    estimates = [each for window in some if (each := Estimate.among(window.scores.signals))]
    if not estimates or labelled.samples >= samples:
        return Accuracy(labelled.right / labelled.samples, round(labelled.samples))
    combined = combine(Estimate(*np.mean(estimates, axis=0).tolist()), labelled, samples)
    worth = combined.value * (1 - combined.value) * (NORMAL_95 / combined.margin) ** 2
    return Accuracy(combined.value, round(min(max(worth, labelled.samples), samples)))


def _estimate(evidence: Evidence, model: str) -> Accuracy | None:
    value = next((c.estimated_accuracy for c in evidence.candidates if c.name == model), None)
    return None if value is None else Accuracy(value, evidence.samples)
