"""Diagnosing an alert from its inputs, which are read again from the source."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any

from monitor.diagnosis.summary import Diagnosis
from monitor.diagnosis.usual import FEWEST_DIAGNOSED, Usual
from monitor.domain.alerts import Alert
from monitor.domain.windows import SampleAddress, Window
from monitor.examples import episodes
from monitor.examples.reading import Sample, fetch
from monitor.incidents.accuracy import estimated_accuracy, stored_accuracy, with_accuracy
from monitor.incidents.surroundings import began, in_context, whole_episode, windows_behind
from monitor.runtime.reread import MAX_BYTES
from monitor.runtime.stream import Stream
from monitor.scoring.diagnosing.examination import ShiftedSample, examine
from monitor.scoring.diagnosing.learning import learn_usual
from monitor.scoring.scorer import Scorer
from monitor.store.database import Database

EXAMPLES = 12
SAMPLES = 256

_FEWEST_SAMPLES = 64  # however slow the model is
_TRIAL = 8
_PROBED = 32  # a probe forwards few of its samples, so this many times more are asked for
_DRIFTED = 2  # times the drift from before

NOT_OF_INPUTS = "This alert is not about the inputs, or retention has removed its windows."
_GONE = "The source no longer has the inputs, or a probe forwarded too few of them."
_NO_USUAL = (
    "To have the change named, run `drift-monitor calibrate` on known-good inputs like these: "
    "no baseline knows their usual properties, and no earlier inputs are left to compare with."
)


def diagnose_alert(
    database: Database, stream: Stream, alert: Alert, one_pass: timedelta | None = None
) -> Iterator[dict[str, Any]]:
    """The diagnosis as JSON values, and again with an accuracy if that takes further passes.

    Fewer samples are used if a pass over them would take longer than `one_pass`. Raises
    `Unavailable`, `ModelError` or `BadRecord`.
    """
    settings, subject, start = stream.settings, alert.segment or alert.stream, began(alert)
    is_recent = (alert.fired_at or alert.time) - start < timedelta(hours=12)
    since = f"{start:%H:%M} UTC" if is_recent else f"{start:%Y-%m-%d %H:%M} UTC"
    with database.read() as tx:
        behind = windows_behind(tx, settings, alert)
    if not behind:
        yield Diagnosis(notes=[NOT_OF_INPUTS]).as_json(subject)
        return
    last = behind[-1]
    scorer, samples = _scorer(stream, last), _newest(database, stream, behind)
    if len(samples) < FEWEST_DIAGNOSED:  # the first have expired, or a probe forwards few
        with database.read() as tx:
            episode = whole_episode(tx, settings, alert, last)
        samples = _newest(database, stream, episode)
    diagnosis = Diagnosis(model=last.origin.model, notes=[_GONE])
    if len(samples) >= FEWEST_DIAGNOSED:
        samples = samples[-_affordable(scorer, samples, one_pass) :]
        diagnosis = _examined(database, stream, scorer, alert, last, samples)
    with database.read() as tx:
        diagnosis = in_context(tx, settings, alert, last, diagnosis)
        accuracy = stored_accuracy(windows_behind(tx, settings, alert))
    baseline, is_same = scorer.baseline(last.segment), scorer.model.version == last.origin.version
    can_estimate = settings.estimate.enabled and is_same and baseline and baseline.labelled
    if accuracy is None and can_estimate:
        yield diagnosis.as_json(subject, since)
        batches = [sample.batch for sample in samples[-settings.estimate.max_samples :]]
        accuracy = estimated_accuracy(scorer, batches)
    yield with_accuracy(diagnosis, accuracy, scorer, last.segment).as_json(subject, since)


def _scorer(stream: Stream, window: Window) -> Scorer:
    """The weights that measured it may still serve, though their file has been replaced."""
    served = window.origin.model, window.origin.version
    kept = (each for each in stream.retained if (each.model.name, each.model.version) == served)
    return next(kept, None) or stream.scorers.candidate(window.origin.model)


def _examined(
    database: Database,
    stream: Stream,
    scorer: Scorer,
    alert: Alert,
    last: Window,
    samples: Sequence[Sample],
) -> Diagnosis:
    baseline = scorer.baseline(last.segment)
    usual, drifted = None, False
    if not (baseline and baseline.usual):
        usual, drifted = _as_it_was(database, stream, scorer, alert, last, len(samples))
    found = examine(scorer, [sample.batch for sample in samples], last.segment, usual, drifted)
    return Diagnosis(
        changes=found.changes,
        examples=[_example(samples[each.place], each) for each in found.ranked[:EXAMPLES]],
        samples=len(samples),
        model=last.origin.model,
        notes=[] if found.knows_usual else [_NO_USUAL],
    )


def _as_it_was(
    database: Database, stream: Stream, scorer: Scorer, alert: Alert, last: Window, count: int
) -> tuple[Usual | None, bool]:
    """The segment's inputs from before the alert, and whether drift has grown since."""
    with database.read() as tx:
        stretch = episodes.of_alert(tx, stream.settings, alert)
        earlier = episodes.before(tx, stretch)[::-1] if stretch else []
    before = [each.scores.drift or 0 for each in earlier if each.origin.model == last.origin.model]
    drifted = not before or (last.scores.drift or 0) > _DRIFTED * max(before)
    samples = _newest(database, stream, earlier, count)
    if len(samples) < _FEWEST_SAMPLES // 2:
        return None, drifted
    return learn_usual(scorer, (sample.batch for sample in samples)), drifted


def _newest(
    database: Database, stream: Stream, windows: Sequence[Window], count: int = SAMPLES
) -> list[Sample]:
    """The last samples of these windows, in the order in which they came."""
    kept: deque[Sample] = deque()
    for asked in (count, _PROBED * count):
        addresses = list(islice(_backwards(windows), asked))
        kept, size, found = deque(), 0, 0
        for sample in fetch(database, stream, addresses):
            kept.append(sample)
            size, found = size + sample.batch.nbytes, found + 1
            while len(kept) > count or (size > MAX_BYTES and len(kept) > 1):
                size -= kept.popleft().batch.nbytes
        if len(addresses) < asked or 2 * found >= count:
            break
    return list(kept)


def _backwards(windows: Sequence[Window]) -> Iterator[SampleAddress]:
    for window in reversed(windows):
        for span in reversed(window.spans):
            for row in reversed(range(span.start, span.stop)):
                yield SampleAddress(window.id, span.position.offset, row)


def _affordable(scorer: Scorer, samples: Sequence[Sample], limit: timedelta | None) -> int:
    if limit is None or len(samples) <= _FEWEST_SAMPLES:
        return len(samples)
    started = time.perf_counter()
    list(scorer.measure([sample.batch for sample in samples[:_TRIAL]]))
    each = (time.perf_counter() - started) / _TRIAL
    return max(int(limit.total_seconds() / each), _FEWEST_SAMPLES)


def _example(sample: Sample, shifted: ShiftedSample) -> dict[str, Any]:
    return {**sample.where.address._asdict(), "record": sample.where.record, **shifted.as_json()}
