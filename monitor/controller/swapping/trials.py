"""Trying a swap on further data: in shadow before it, and on probation after it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from monitor.controller.choosing.comparison import compare
from monitor.controller.notifying.messages import announce_swap
from monitor.controller.swapping import journal
from monitor.domain.decisions import Outcome
from monitor.domain.signals import LABELLED_SAMPLES, Signal
from monitor.domain.swaps import Evidence, Phase, StreamState, Swap, SwapState
from monitor.domain.windows import Window
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import streams, swaps, windows
from monitor.store.database import Transaction
from monitor.swaps.policy import Accuracy, Verdict, after_shadow, judge_labels, judge_rematch

_MAX_WINDOWS = 1000


def advance_trials(leadership: Leadership, stream: Stream, now: datetime) -> bool:
    """Move on each swap whose data has come. Returns whether any moved."""
    with leadership.database.read() as tx:
        state, unfinished = streams.get(tx, stream.name), swaps.unfinished(tx, stream.name)
    trials = {Phase.SHADOW: _shadow, Phase.PROBATION: _rematch, Phase.LABELS: _labels}
    moved = [
        trials[s.phase](leadership, stream, state, s, now) for s in unfinished if s.phase in trials
    ]
    return any(moved)


def _shadow(
    leadership: Leadership, stream: Stream, state: StreamState, swap: Swap, now: datetime
) -> bool:
    policy = stream.settings.swap.policy
    if (fresh := _fresh_windows(leadership, stream, state, swap, policy.shadow_windows)) is None:
        return False
    decision, _ = compare(stream, state.model, fresh, only=[swap.to_model])
    changes = {"evidence": replace(swap.evidence, shadow=decision.candidates)}
    if decision.outcome is Outcome.SWAP and policy.mode != "off":
        (next_state, phase), why = after_shadow(policy), f"Confirmed in shadow: {decision.reason}."
    else:
        next_state, phase, why = (
            SwapState.KEPT,
            Phase.DONE,
            f"Dropped in shadow: {decision.reason}.",
        )
    with leadership.write() as tx:
        if journal.hold(tx, swap):
            swap = journal.move(tx, swap, phase, why, now, state=next_state, **changes)
            if phase is not Phase.APPLYING:
                announce_swap(tx, stream, swap, now)
    return True


def _rematch(
    leadership: Leadership, stream: Stream, state: StreamState, swap: Swap, now: datetime
) -> bool:
    count = stream.settings.swap.probation_windows
    if (fresh := _fresh_windows(leadership, stream, state, swap, count)) is None:
        return False
    decision, seen = compare(stream, state.model, fresh, only=[swap.from_model])
    evidence = replace(swap.evidence, probation=seen.candidates, probation_windows=seen.windows)
    with leadership.write() as tx:
        if not journal.hold(tx, swap):
            return True
        swap = replace(swap, evidence=evidence)
        match judge_rematch(swap, decision):
            case Verdict.FAILED:
                _fail(tx, stream, swap, decision.reason, now)
            case Verdict.MOOT:
                journal.move(tx, swap, Phase.DONE, "Probation ended: the data changed again.", now)
            case Verdict.PASSED:
                journal.move(tx, swap, Phase.LABELS, f"On probation: {decision.reason}.", now)
    return True


def _labels(
    leadership: Leadership, stream: Stream, state: StreamState, swap: Swap, now: datetime
) -> bool:
    with leadership.database.read() as tx:
        earlier = windows.by_id(tx, swap.evidence.windows)
        later = windows.by_id(tx, swap.evidence.probation_windows)
    before, after = (
        _accuracy(earlier) or _estimate(swap.evidence, swap.from_model),
        _accuracy(later),
    )
    failure = None
    if (
        before
        and after
        and judge_labels(before, after, stream.settings.swap.policy) is Verdict.FAILED
    ):
        failure = (
            f"labels show {after.value:.0%} accuracy, against {before.value:.0%} before the swap"
        )
    labels = stream.settings.labels
    complete = after is not None and after.samples >= sum(window.samples for window in later)
    if not failure and labels and not (complete and before) and now - swap.phase_time < labels.wait:
        return False
    with leadership.write() as tx:
        if not journal.hold(tx, swap):
            return True
        if failure:
            _fail(tx, stream, swap, failure, now)
        else:
            journal.move(tx, swap, Phase.DONE, "Probation passed.", now)
    return True


def _fail(tx: Transaction, stream: Stream, swap: Swap, why: str, now: datetime) -> None:
    journal.move(tx, swap, Phase.DONE, f"Probation failed: {why}.", now)
    state, mode = streams.get(tx, stream.name), stream.settings.swap.mode
    if state.pinned or mode == "off" or journal.applying(tx, stream.name):
        return
    rollback = journal.rollback_of(swap, state, f"{swap.to_model} failed its probation: {why}", now)
    if mode == "auto":
        journal.begin(tx, rollback)
    else:
        rollback = replace(rollback, state=SwapState.RECOMMENDED, phase=Phase.APPROVAL)
        announce_swap(tx, stream, journal.begin(tx, rollback), now)


def _fresh_windows(
    leadership: Leadership, stream: Stream, state: StreamState, swap: Swap, count: int
) -> list[Window] | None:
    """The first `count` windows after the decision; undersized ones count for their share."""
    with leadership.database.read() as tx:
        after = max(swap.evidence.windows, default=0)
        following = windows.following(tx, stream.name, state.generation, after, _MAX_WINDOWS)
    min_samples, samples = stream.settings.window.policy.min_samples, 0
    for taken, window in enumerate(following, start=1):
        samples += min(window.samples, min_samples)
        if samples >= count * min_samples or taken == _MAX_WINDOWS:
            stream.active_scorer(state)  # a replica without the model must leave this to another
            return following[:taken]
    return None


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
