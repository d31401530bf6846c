"""The last check of a probation: what the labels of its windows say."""

from collections.abc import Sequence
from datetime import datetime

from monitor.domain.signals import LABELLED_SAMPLES, Signal
from monitor.domain.swaps import Evidence, Swap
from monitor.domain.windows import Window
from monitor.runtime.stream import Stream
from monitor.store import windows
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
    before, after = _accuracy(earlier) or _estimate(evidence, swap.from_model), _accuracy(later)
    if before and after and judge_labels(before, after, settings.swap.policy) is Verdict.FAILED:
        why = f"labels show {after.value:.0%} accuracy, against {before.value:.0%} before the swap"
        return Judged(Verdict.FAILED, why, evidence)
    complete = before and after and after.samples >= sum(window.samples for window in later)
    if settings.labels and not complete and now - swap.phase_time < settings.labels.wait:
        return None
    if evidence.probation or complete:
        return Judged(Verdict.PASSED, "", evidence)
    return Judged(Verdict.UNKNOWN, "neither a comparison nor labels were to be had", evidence)


def _accuracy(some: Sequence[Window]) -> Accuracy | None:
    hits = samples = 0.0
    for signals in (window.scores.signals for window in some):
        if (accuracy := signals.get(Signal.ACCURACY)) is not None:
            labelled = signals.get(LABELLED_SAMPLES) or 0
            hits, samples = hits + accuracy * labelled, samples + labelled
    return Accuracy(hits / samples, round(samples)) if samples else None


def _estimate(evidence: Evidence, model: str) -> Accuracy | None:
    value = next((c.estimated_accuracy for c in evidence.candidates if c.name == model), None)
    return None if value is None else Accuracy(value, evidence.samples)
