"""Trying a swap on further data: in shadow before it, and on probation after it."""

from dataclasses import replace
from datetime import datetime, timedelta

from monitor.controller.choosing.inputs import read_samples
from monitor.controller.choosing.labels import judge_by_labels
from monitor.controller.swapping.journal import open_journal, tell
from monitor.domain.assignment import Assignment
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.swaps import Phase, Scope, Swap, Trigger
from monitor.domain.tasks import Purpose, Question, Task, TrafficSample
from monitor.domain.time import format_duration
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import swaps, windows
from monitor.store.database import Transaction
from monitor.store.work import tasks
from monitor.store.zoo import assignments
from monitor.swaps.events import Judged, Lapsed, ShadowEnded, SwapEvent
from monitor.swaps.policy import judge_rematch

_MAX_WINDOWS = 1000
_LONGEST_TRIAL = timedelta(days=1)
_PURPOSES = {Phase.SHADOW: Purpose.SHADOW, Phase.PROBATION: Purpose.PROBATION}


def advance_trials(leadership: Leadership, stream: Stream, now: datetime) -> bool:
    """Move on a swap whose data or whose comparison has come. Returns whether one did."""
    with leadership.database.read() as tx:
        unfinished = swaps.unfinished(tx, stream.name)
        asked = {
            (t.purpose, t.subject): t for t in tasks.listed(tx, stream.name, _PURPOSES.values())
        }
    on_trial = {(_PURPOSES[s.phase], s.id): s for s in unfinished if s.phase in _PURPOSES}
    if outdated := [task for key, task in asked.items() if key not in on_trial]:
        with leadership.write() as tx:
            tasks.remove(tx, outdated)
    if any(swap.phase is Phase.APPLYING for swap in unfinished):
        return False
    for key, swap in on_trial.items():
        task = asked.get(key)
        if (
            _conclude(leadership, stream, swap, task, now)
            if task
            else _ask(leadership, stream, swap, now)
        ):
            return True
    return any(
        tell(leadership, stream, swap, event, now)
        for swap in unfinished
        if swap.phase is Phase.LABELS
        and (event := judge_by_labels(leadership.database, stream, swap, now))
    )


def rematch_of(
    swap: Swap, assignment: Assignment, segments: Scope, samples: tuple[TrafficSample, ...]
) -> Question:
    """The swap's two models once more, the one that serves these segments first."""
    active = assignment.of_all(segments)
    if swap.activated_at:
        return Question(active, samples, rival=swap.from_model)
    return Question(active, samples, rival=swap.to_model, homeward=swap.trigger is Trigger.HOME)


def _ask(leadership: Leadership, stream: Stream, swap: Swap, now: datetime) -> bool:
    with leadership.database.read() as tx:
        assignment = assignments.read(tx, stream.name)
        segments = assignment.served_by(swap) if swap.activated_at else swap.segments
        fresh = _fresh_windows(tx, stream, swap, assignment.members(segments))
        samples = (
            read_samples(tx, stream, assignment, segments, after=fresh[0] - 1) if fresh else ()
        )
    if not fresh:
        if now - swap.phase_time < _LONGEST_TRIAL:
            return False
        why = f"too few windows came within {format_duration(_LONGEST_TRIAL)}"
        return tell(leadership, stream, swap, Lapsed(why), now)
    question, purpose = rematch_of(swap, assignment, segments, samples), _PURPOSES[swap.phase]
    tried = replace(swap, evidence=replace(swap.evidence, probation_windows=fresh))
    with leadership.write() as tx:
        tasks.add(tx, Task(stream.name, purpose, question, stream.digest, True, swap.id, tried))
    return True


def _conclude(
    leadership: Leadership, stream: Stream, swap: Swap, task: Task, now: datetime
) -> bool:
    if not (task.draft and task.result and task.result.decision):
        return False
    with open_journal(leadership, stream, now) as journal:
        journal.tell(swap, _verdict(swap, task.result.decision, task.draft))
        tasks.remove(journal.tx, [task])
        return True
    return False


def _verdict(swap: Swap, decision: Decision, tried: Swap) -> SwapEvent:
    if swap.phase is Phase.SHADOW:
        evidence = replace(swap.evidence, shadow=decision.candidates)
        return ShadowEnded(decision.outcome is Outcome.SWAP, decision.reason, evidence)
    evidence = replace(tried.evidence, probation=decision.candidates)
    return Judged(judge_rematch(swap, decision), decision.reason, evidence)


def _fresh_windows(
    tx: Transaction, stream: Stream, swap: Swap, segments: frozenset[str] | None
) -> tuple[int, ...]:
    """The first that the trial has yet to see, once they are enough.

    Undersized windows count for their share.
    """
    settings, seen = stream.settings, swap.evidence
    count = settings.swap.probation_windows if swap.activated_at else settings.swap.shadow_windows
    after = max((*seen.windows, *seen.probation_windows), default=0)
    min_samples, samples, fresh = settings.window.policy.min_samples, 0, []
    for window in windows.following(tx, stream.name, segments, after, _MAX_WINDOWS):
        fresh.append(window.id)
        if (samples := samples + min(window.samples, min_samples)) >= count * min_samples:
            return tuple(fresh)
    return tuple(fresh) if len(fresh) == _MAX_WINDOWS else ()
