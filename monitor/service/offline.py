"""Scoring and calibrating on batches that come from files, not from a stream."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Measurement, Tally
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.domain.signals import Scores, Signal
from monitor.drift.baseline import Baseline
from monitor.drift.calibration import Calibration
from monitor.service.decoding import GROUP_BYTES, GROUP_SAMPLES
from monitor.service.estimates import estimate_signals
from monitor.service.recall import MAX_BYTES
from monitor.service.scorer import Scorer


def score_sequence(
    scorer: Scorer,
    batches: Iterable[Batch],
    window: int,
    segment: str = NO_SEGMENT,
    estimate_on: int = 0,
) -> Iterator[tuple[int, Scores]]:
    """The size and scores of each window. Accuracy is estimated on its first `estimate_on`."""
    total: Tally | None = None
    held: list[Batch] = []

    def assess(tally: Tally) -> tuple[int, Scores]:
        scores = scorer.assess(tally, segment)
        if Signal.ESTIMATED_ACCURACY in scores.signals:
            scores = replace(scores, signals={**scores.signals, **estimate_signals(scorer, held)})
        return tally.samples, scores

    for inputs, tally in _tallies(scorer, batches, window, segment):
        room = estimate_on - sum(map(len, held))
        if room > 0 and len(inputs) and sum(each.nbytes for each in held) < MAX_BYTES:
            held.append(replace(inputs[:room], segment=segment, probed=None))
        total = total + tally if total else tally
        if total.samples >= window:
            yield assess(total)
            total, held = None, []
    if total:
        yield assess(total)


def calibrate(scorer: Scorer, batches: Iterable[Batch]) -> Baseline:
    calibration = Calibration(scorer.metric)
    for inputs, measurement in _measured(scorer, batches):
        if measurement is None:
            raise BadRecord(Cause.WRONG_TYPE, "calibration needs inputs, not a probe's moments")
        calibration.add(measurement, inputs.labels)
    return calibration.finish()


def _tallies(
    scorer: Scorer, batches: Iterable[Batch], window: int, segment: str
) -> Iterator[tuple[Batch, Tally]]:
    """Tallies, and their inputs, cut so that none straddles two windows."""
    filled = 0
    for inputs, measurement in _measured(scorer, batches):
        if inputs.probed:
            with inputs.named_in_errors():
                tally = scorer.adopt(inputs.probed, segment)
            yield inputs, tally
            filled += inputs.probed.tally.samples
            filled = 0 if filled >= window else filled
        while measurement:
            room = window - filled
            yield inputs[:room], scorer.tally(measurement[:room], segment)
            filled = (filled + min(room, len(measurement))) % window
            inputs, measurement = inputs[room:], measurement[room:]


def _measured(
    scorer: Scorer, batches: Iterable[Batch]
) -> Iterator[tuple[Batch, Measurement | None]]:
    """Runs of inputs with their measurements, and probed batches with None."""
    for group in _groups(batches):
        if group[0].probed:
            yield group[0], None
            continue
        for index, start, measurement in scorer.observe(group):
            yield group[index][start : start + len(measurement)], measurement


def _groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    group: list[Batch] = []
    for batch in batches:
        if group and batch.probed:
            yield group
            group = []
        group.append(batch)
        is_full = sum(map(len, group)) >= GROUP_SAMPLES
        if batch.probed or is_full or sum(each.nbytes for each in group) >= GROUP_BYTES:
            yield group
            group = []
    if group:
        yield group
