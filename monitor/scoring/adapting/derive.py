"""Deriving a model for some shifted inputs, if one can be shown to help."""

import operator
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
import structlog
from safetensors.numpy import save

from monitor.baseline.baseline import Baseline
from monitor.domain.errors import BadRecord, Cause, ModelError, MonitorError
from monitor.domain.records import Batch
from monitor.scoring.adapting.episode import Attempt, Episode, OutOfTime, TimeLimit, usual_mix
from monitor.scoring.adapting.samples import shuffled_sample, thinned
from monitor.scoring.adapting.search import JudgedAttempt, search
from monitor.scoring.adapting.trigger import has_shifted
from monitor.scoring.adapting.usable import FEWEST_SAMPLES, NotAdapted, usable
from monitor.scoring.calibration import calibrate
from monitor.scoring.comparing.model_pass import MOST_JUDGED, Inputs
from monitor.scoring.scorer import Scorer, Scorers
from monitor.telemetry.pulse import beat

log = structlog.get_logger()

_READING_SHARE = 0.25  # of the time left, for the reference
_CLOSING_PASSES = 3  # the time set aside to centre the chosen model and to calibrate it
_PASSES_IN_BUDGET = 25  # judging takes about half of them, and training the rest
_TIMED_SAMPLES, _FEWEST_AFFORDED = 8, 96

Reference = Callable[[], Iterable[Batch]]


class Derivation(NamedTuple):
    method: str
    changes: bytes  # safetensors of what differs from the parent
    version: str
    fingerprint: str  # that its baseline is stored under
    baseline: Baseline


class Adaptation(NamedTuple):
    reason: str  # a clause: what was gained and how that was judged, or why nothing was made
    derived: Derivation | None


def adapt(
    scorers: Scorers,
    parent: str,
    batches: Sequence[Batch],
    reference: Reference | None,
    budget: timedelta,
    min_gain: float,
) -> Adaptation:
    """The loaded parent is left as it is. Raises `BadRecord` if it refuses the inputs."""
    try:
        episode, verdict = choose(scorers, parent, batches, reference, budget, min_gain)
        return Adaptation(str(verdict), _finish(scorers, parent, episode, verdict.attempt))
    except (NotAdapted, ModelError) as error:
        return Adaptation(str(error), None)


def choose(
    scorers: Scorers,
    parent: str,
    batches: Sequence[Batch],
    reference: Reference | None,
    budget: timedelta,
    min_gain: float,
) -> tuple[Episode, JudgedAttempt]:
    """The best candidate, before it has a baseline. Raises `NotAdapted` and `ModelError`."""
    clock, inputs = TimeLimit(budget.total_seconds()), Inputs(batches)
    scorer = scorers.get(parent)
    known_good = cache(partial(_read, reference, clock))
    try:
        judged = usable(thinned(inputs.batches, MOST_JUDGED))
        draft = scorers.zoo.draft(parent, clock.pulse)
        judged = thinned(judged, affordable := _affordable(scorer, judged, clock))
        baseline = scorer.baseline(inputs.segment)
        if baseline is None and len(known_good()) >= FEWEST_SAMPLES:
            baseline = calibrate(
                scorer, known_good()[: 2 * affordable], lambda _: ()
            )  # unrehearsed
        started, tallies, outputs = time.monotonic(), [], []
        for measurement in scorer.measure(judged):
            clock.pulse()
            if measurement.log_probs is None:
                raise NotAdapted("only a classifier whose outputs are read can be judged")
            tallies.append((baseline.prepare(measurement) if baseline else measurement).tally())
            outputs.append(measurement.log_probs)
    except OutOfTime:
        raise NotAdapted("the budget ran out before a candidate was tried") from None
    tally, seconds = reduce(operator.add, tallies), time.monotonic() - started
    if baseline is None and (scorer.model.frozen or not tally.moments.layout.anchored):
        raise NotAdapted("it has no running statistics of its own data; calibrate it first")
    clock.set_aside(_CLOSING_PASSES * seconds)
    log_probs = np.concatenate(outputs)
    episode = Episode(draft, baseline, judged, tally.moments, log_probs, clock, seconds)
    _check(episode)
    if not has_shifted(episode, tally):
        raise NotAdapted("the inputs are as usual, but for their class mix at most")
    return episode, search(episode, known_good, min_gain)


def _affordable(scorer: Scorer, batches: Sequence[Batch], clock: TimeLimit) -> int:
    """How many inputs the budget allows, so that a slow model has time left to be trained."""
    timed = thinned(batches, _TIMED_SAMPLES)
    seconds = []
    for _ in range(2):  # a first pass is slow
        started = time.monotonic()
        list(scorer.measure(timed))
        seconds.append(max(time.monotonic() - started, 1e-9) / _TIMED_SAMPLES)
    return max(int(clock.left / (_PASSES_IN_BUDGET * min(seconds))), _FEWEST_AFFORDED)


def _read(reference: Reference | None, clock: TimeLimit) -> list[Batch]:
    """The other candidates are still tried if the reference is huge, or cannot be read."""
    enough = (1 - _READING_SHARE) * clock.left

    def goes_on() -> bool:
        beat()
        return clock.left > enough

    try:
        return shuffled_sample(reference(), goes_on) if reference else []
    except (MonitorError, OSError) as error:
        log.warning("reference_not_read", error=str(error))
        return []


def _check(episode: Episode) -> None:
    if not np.isfinite(episode.log_probs.max(axis=1)).all():
        raise NotAdapted("the model gives NaN on the inputs")
    if (label := episode.labels.max()) >= (classes := episode.log_probs.shape[1]):
        detail = f"a label is {label}, but the model's classes are 0 to {classes - 1}"
        raise BadRecord(Cause.WRONG_TYPE, detail)


def _finish(scorers: Scorers, parent: str, episode: Episode, attempt: Attempt) -> Derivation:
    """Give the model running statistics and a baseline for which these inputs are normal."""
    moved = Scorer(scorers.zoo.derive(parent, parent, save(dict(attempt.changes))), scorers)
    moments = reduce(operator.add, (m.tally().moments for m in moved.measure(episode.batches)))
    del moved
    changes = save(dict(episode.draft.centred(attempt.changes, moments)))
    derived = Scorer(scorers.zoo.derive(parent, parent, changes), scorers)
    baseline = calibrate(derived, [replace(batch, labels=None) for batch in episode.batches])
    if episode.baseline and (skill := episode.baseline.skill):
        # A skill's offsets make the outputs presume their own baseline's mix.
        offsets = skill.class_offsets + np.log(usual_mix(baseline) / episode.prior)
        baseline = replace(baseline, skill=replace(skill, class_offsets=offsets))
    return Derivation(attempt.method, changes, derived.model.version, derived.fingerprint, baseline)
