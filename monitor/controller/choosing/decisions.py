"""Bringing a selection's result, or the segments that share one, to the swap machine."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.swapping.journal import Journal
from monitor.domain.alerts import Builtin
from monitor.domain.assignment import Assignment
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.swaps import SELECTED, Evidence, Phase, Scope, Swap, SwapState, Trigger
from monitor.domain.tasks import Task
from monitor.runtime.stream import Stream
from monitor.store import swaps
from monitor.swaps.drafts import draft, limited
from monitor.swaps.events import Decided, DecidedAgain, Joined
from monitor.swaps.groups import is_joinable
from monitor.swaps.policy import swaps_each

_RECENT_DECISIONS = 64


def unmoved(assignment: Assignment, task: Task) -> Scope:
    """A selection's scope, without the segments that were swapped or pinned meanwhile."""
    assert task.draft is not None

    def stands(segment: str | None) -> bool:
        active = assignment.of(segment)
        return not active.pinned and active.generation <= task.question.active.generation

    if task.draft.segments is None:
        return None if stands(None) else ()
    return tuple(filter(stands, task.draft.segments))


def store_decision(journal: Journal, stream: Stream, task: Task, basis: str) -> None:
    if not (task.draft and task.result and task.result.decision):
        return
    asked, decision, now = task.draft, task.result.decision, journal.now
    if (segments := unmoved(journal.assignment, task)) == ():
        return
    is_swap = decision.outcome is Outcome.SWAP
    if task.question.homeward and (not is_swap or decision.choice in task.question.quarantined):
        return
    chosen, reason, unreadable = (
        decision.candidate(decision.choice),
        decision.reason,
        _unreadable(decision),
    )
    if unreadable and not is_swap:
        reason = f"{asked.from_model} stays, though a better fit may be out of reach: {unreadable}"
    # Weights may be mended while the daemon is down, which changes nothing in the basis.
    evidence = replace(
        task.result.evidence, basis="" if unreadable else basis, signature=asked.evidence.signature
    )
    version = chosen.version if chosen and is_swap else asked.from_version
    swap = replace(asked, time=now, phase_time=now, segments=segments, evidence=evidence)
    swap = replace(swap, to_model=decision.choice, to_version=version, reason=reason)
    standing = next((each for each in journal.unfinished if _recommends(each, swap)), None)
    if standing and stream.settings.swap.policy.needs_approval:
        standing = journal.tell(standing, Joined(segments)) if segments else standing
        journal.tell(standing, DecidedAgain(reason, evidence, swap.alert_id))
    else:
        is_news = swap.trigger is Trigger.REQUEST or not _repeats(journal, swap)
        journal.tell(swap, _decided(journal, swap, decision.outcome, is_news))
    if decision.outcome is not Outcome.UNKNOWN:
        _advise(Alerting(journal.tx, stream, now), decision, swap)


def join_group(journal: Journal, group: int, segments: Sequence[str]) -> Swap | None:
    """Let segments share a decision. Returns that, unless it cannot take them now."""
    first, assignment = swaps.find(journal.tx, group), journal.assignment
    at = journal.situation()
    if first is None or first.phase is Phase.APPLYING:
        return None
    weights = (first.from_model, first.from_version)
    free = (name for name in sorted(segments) if not assignment.of(name).pinned)
    scope = tuple(name for name in free if assignment.of(name).weights == weights)
    if not scope or not is_joinable(first, assignment, at.policy, journal.now):
        return None
    if first.activated_at is None:
        return journal.tell(first, Joined(scope))
    reason = f"the inputs shifted like those of swap {first.id}, where {first.reason}"
    swap = draft(journal.state, Trigger.RULE, first.to_model, reason, journal.now, first.to_version)
    evidence = Evidence(first.evidence.strategy, signature=first.evidence.signature)
    swap = replace(
        limited(swap, scope, assignment.of_all(scope)), joins=first.id, evidence=evidence
    )
    journal.tell(swap, _decided(journal, swap, Outcome.SWAP, is_news=True))
    return first


def _decided(journal: Journal, swap: Swap, outcome: Outcome, is_news: bool) -> Decided:
    today = swaps.selected_since(journal.tx, swap.stream, journal.now - timedelta(days=1))
    total = sum(not each.joins for each in today)
    made = max(swaps_each(today, swap.segments).values()) if swap.segments else total
    return Decided(outcome, is_news, made, total)


def _advise(alerting: Alerting, decision: Decision, swap: Swap) -> None:
    """Retraining is advised only once every model of the zoo has had its say."""
    advice = {}
    if swap.alert_id and decision.outcome is Outcome.NO_FIT:
        if unreadable := _unreadable(decision):
            advice[Builtin.MODEL_UNREADABLE] = (
                f"no readable model fits the inputs, and {unreadable}"
            )
        else:
            advice[Builtin.RETRAINING_NEEDED] = (
                f"no model in the zoo fits the inputs: {decision.reason}"
            )
    for builtin in (Builtin.MODEL_UNREADABLE, Builtin.RETRAINING_NEEDED):
        if builtin in advice:
            alerting.raise_builtin(builtin, advice[builtin], swap.segments)
        else:
            alerting.clear_builtin(builtin, swap.segments)


def _unreadable(decision: Decision) -> str:
    return "; ".join(str(c.excluded) for c in decision.candidates if c.version is None)


def _recommends(standing: Swap, swap: Swap) -> bool:
    """A rollback names no version until it is applied."""
    same = standing.to_model == swap.to_model and standing.to_version in (None, swap.to_version)
    return standing.phase is Phase.APPROVAL and same and standing.overlaps(swap.segments)


def _repeats(journal: Journal, swap: Swap) -> bool:
    """Whether the last decision for these segments kept the same model, for the same alert."""
    recent = swaps.recent(journal.tx, swap.stream, SELECTED, _RECENT_DECISIONS)
    last = next((each for each in recent if each.overlaps(swap.segments)), None)
    if last is None or last.state is not SwapState.KEPT or last.steps:
        return False
    return (last.from_version, last.alert_id) == (swap.from_version, swap.alert_id)
