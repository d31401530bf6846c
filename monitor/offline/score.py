"""Scoring batches that come from files, not from a stream."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from monitor.domain.moments import Tally
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.domain.signals import Scores, Signal
from monitor.runtime.reread import MAX_BYTES
from monitor.scoring.comparing.estimation import estimate_signals
from monitor.scoring.groups import measured
from monitor.scoring.scorer import Scorer
from monitor.selection.few_labels import combined_signals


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
            signals = {**scores.signals, **estimate_signals(scorer, held)}
            scores = replace(scores, signals=signals | combined_signals(signals, tally.samples))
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


def _tallies(
    scorer: Scorer, batches: Iterable[Batch], window: int, segment: str
) -> Iterator[tuple[Batch, Tally]]:
    """Tallies, and their inputs, cut so that none straddles two windows."""
    filled = 0
    for inputs, measurement in measured(scorer, batches):
        if inputs.probed:
            with inputs.named_in_errors():
                tally = scorer.adopt(inputs.probed, segment).tally
            yield inputs, tally
            filled += inputs.probed.tally.samples
            filled = 0 if filled >= window else filled
        while measurement:
            room = window - filled
            yield inputs[:room], scorer.tally(measurement[:room], segment)
            filled = (filled + min(room, len(measurement))) % window
            inputs, measurement = inputs[room:], measurement[room:]
