"""Deriving a model for some shifted inputs, if one can be shown to help."""

import operator
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import reduce
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save

from monitor.baseline.baseline import Baseline
from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats, Moments
from monitor.domain.records import Batch
from monitor.scoring.adapting.samples import halves, take
from monitor.scoring.adapting.usable import NotAdapted, usable
from monitor.scoring.calibration import calibrate
from monitor.scoring.comparing.model_pass import Inputs
from monitor.scoring.scorer import Scorer, Scorers
from monitor.selection.soft_labels import probabilities, rescaled, under_own_mix
from monitor.telemetry.pulse import beat

_LEAST_DRIFT = 0.05
_SKEWED = 0.25


class Derivation(NamedTuple):
    method: str
    changes: bytes  # safetensors of what differs from the parent
    version: str
    baseline: Baseline


class Adaptation(NamedTuple):
    reason: str  # a clause: what was gained and how that was judged, or why nothing was made
    derived: Derivation | None


def adapt(
    scorers: Scorers,
    parent: str,
    batches: Sequence[Batch],
    reference: Callable[[], Iterable[Batch]] | None,
    budget: timedelta,
    min_gain: float,
) -> Adaptation:
    """Raises `BadRecord` if the parent refuses the inputs."""
    deadline = time.monotonic() + budget.total_seconds()

    def pulse() -> None:
        beat()
        if time.monotonic() > deadline:
            raise NotAdapted("the budget ran out before a candidate was judged")

    try:
        return _adapt(scorers, parent, Inputs(batches), pulse, min_gain)
    except (NotAdapted, ModelError) as error:
        return Adaptation(str(error), None)


def _adapt(
    scorers: Scorers, parent: str, inputs: Inputs, pulse: Callable[[], None], min_gain: float
) -> Adaptation:
    batches = usable(inputs.judged)
    scorer, draft = scorers.get(parent), scorers.zoo.draft(parent, pulse)
    if not draft.movable:
        raise NotAdapted("it has no BatchNorm statistics to rewrite")
    baseline, seen = scorer.baseline(inputs.segment), _moments(scorer, batches)
    own = draft.classify({}, batches)
    count, classes = own.shape
    prior = 0.99 * baseline.mixture.mix + 0.01 / classes if baseline else np.ones(classes) / classes

    def expected(mix: Floats, depth: float) -> Moments:
        running = Moments(seen.layout, seen.count, 0 * seen.mean, np.ones_like(seen.var))
        moments = baseline.expected(mix) if baseline else running
        early = np.arange(len(seen.count)) < max(round(depth * len(seen.count)), 1)
        return replace(moments, count=moments.count * early)

    def calibrated(log_probs: Floats) -> Floats:
        if baseline is None:
            return probabilities(log_probs)
        return probabilities(log_probs / baseline.temperature + baseline.class_offsets)

    def held_out(moments: Moments) -> Floats:
        log_probs, parts = np.empty_like(own), halves(count)
        for fitted, held in (parts, parts[::-1]):
            changes = draft.realign(take(batches, fitted), moments)
            log_probs[held] = draft.classify(changes, take(batches, held))
        return log_probs

    first = slice(0, seen.layout.layers[0].channels)
    usual = expected(baseline.fit_mix(seen) if baseline else prior, 1)
    gaps = (seen.mean - usual.mean) ** 2 + (np.sqrt(seen.var) - np.sqrt(usual.var)) ** 2
    if (gaps / usual.var)[first].mean() < _LEAST_DRIFT:
        raise NotAdapted("the inputs are as usual, but for their class mix at most")
    early = calibrated(held_out(expected(prior, 0.5)))
    mix = under_own_mix(early, prior).mean(axis=0)
    is_skewed = np.abs(mix - prior).sum() / 2 > _SKEWED
    mix = mix if is_skewed else prior
    wanted = expected(mix, 0.5 if is_skewed else 1)
    theirs = held_out(wanted)
    votes = rescaled(probabilities(np.log(early * rescaled(calibrated(own), mix)) / 2), mix)
    rows = np.arange(count)
    gain = float((votes[rows, theirs.argmax(axis=1)] - votes[rows, own.argmax(axis=1)]).mean())
    if not gain >= min_gain:
        raise NotAdapted(f"new statistics would gain only an estimated {100 * gain:.0f} points")
    changes = draft.realign(batches, wanted)
    moved = Scorer(scorers.zoo.derive(parent, parent, save(dict(changes))), scorers)
    stored = save(dict(draft.centred(changes, _moments(moved, batches))))
    derived = Scorer(scorers.zoo.derive(parent, parent, stored), scorers)
    learnt = calibrate(derived, [replace(batch, labels=None) for batch in batches])
    learnt = replace(learnt, skill=baseline.skill if baseline else None)
    reason = f"new statistics gain an estimated {100 * gain:.0f} points on {count} held-out inputs"
    return Adaptation(reason, Derivation("statistics", stored, derived.model.version, learnt))


def _moments(scorer: Scorer, batches: Sequence[Batch]) -> Moments:
    return reduce(operator.add, (each.tally().moments for each in scorer.measure(batches)))
