"""The swap machine: a swap and an event give its next state and the effects to carry out.

Nothing else changes a swap or the assignment. `TRANSITIONS`, at the end, is the whole table.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from monitor.domain.alerts import Builtin
from monitor.domain.assignment import in_words
from monitor.domain.decisions import Outcome
from monitor.domain.messages import Event
from monitor.domain.swaps import (
    EDITS,
    SELECTED,
    Evidence,
    Phase,
    Scope,
    Step,
    Swap,
    SwapState,
    Trigger,
)
from monitor.swaps import effects as do
from monitor.swaps import events as on
from monitor.swaps.drafts import rollback_of
from monitor.swaps.policy import SwapPolicy, Verdict
from monitor.swaps.situation import Situation

COMPARISONS = 3
"""How often a probation tries to compare the two models before it ends as inconclusive."""

_MAX_STEPS = 64  # a large group may lose its segments one at a time


class Transition(NamedTuple):
    swap: Swap
    effects: tuple[do.Effect, ...] = ()

    def then(self, *effects: do.Effect) -> "Transition":
        return Transition(self.swap, (*self.effects, *effects))


def advance(swap: Swap, event: on.SwapEvent, at: Situation) -> Transition:
    """An event that the table lacks changes nothing. Raises `Conflict` if it may not happen now."""
    transition = TRANSITIONS.get((swap.phase if swap.id else NEW, type(event)))
    return transition(swap, event, at) if transition else Transition(swap)


# Before a swap is applied.


def _decide(swap: Swap, event: on.Decided, at: Situation) -> Transition:
    at.require_free(swap.segments)
    policy, kept = at.policy, replace(swap, state=SwapState.KEPT, phase=Phase.DONE)
    if event.outcome is not Outcome.SWAP:
        swap = kept
    elif limit := at.limit_reached(swap, event):
        reason = f"{swap.reason}, but {limit}"
        swap = replace(kept, to_model=swap.from_model, to_version=swap.from_version, reason=reason)
    elif policy.shadow_windows and not swap.joins:
        swap = replace(swap, phase=Phase.SHADOW)
    else:
        swap = replace(swap, **_once_chosen(policy))
    # A decision that could not be made leaves a waiting recommendation standing.
    others = () if event.outcome is Outcome.UNKNOWN else (do.TellOthers(on.Superseded),)
    is_news = swap.phase is Phase.APPROVAL or (swap.phase is Phase.DONE and event.is_news)
    return Transition(swap, (*others, do.Announce()) if is_news else others)


def _order(swap: Swap, event: on.Ordered, at: Situation) -> Transition:
    is_edit = swap.trigger in EDITS
    at.require_free(swap.segments, despite_pin=is_edit or swap.restores)
    if swap.restores:
        return Transition(swap)
    if swap.trigger is Trigger.OPERATOR:
        at.require_room(swap)
    if is_edit and at.is_pinned(swap.segments):
        swap = replace(swap, phase=Phase.HELD)
    elif event.needs_approval:
        swap = replace(swap, **_awaiting_approval(at.policy))
    elif is_edit:
        swap = replace(swap, **_once_unpinned(swap, at))
    ordered = Transition(swap, (do.TellOthers(on.Superseded),))
    return ordered if swap.phase is Phase.APPLYING else ordered.then(do.Announce())


def _join(swap: Swap, event: on.Joined, at: Situation) -> Transition:
    if swap.segments is None or swap.generation is not None:
        return Transition(swap)
    return Transition(replace(swap, segments=tuple(sorted({*swap.segments, *event.segments}))))


def _refresh(swap: Swap, event: on.DecidedAgain, at: Situation) -> Transition:
    swap = replace(swap, phase_time=at.now, alert_id=event.alert_id or swap.alert_id)
    if swap.trigger is Trigger.ROLLBACK:  # it rests on the probation, which says who is to blame
        return Transition(swap)
    evidence = replace(event.evidence, shadow=swap.evidence.shadow)
    return Transition(replace(swap, reason=event.reason, evidence=evidence))


def _leave_shadow(swap: Swap, event: on.ShadowEnded, at: Situation) -> Transition:
    swap = replace(swap, evidence=event.evidence)
    if not event.confirmed or at.policy.mode == "off":
        return _withdraw(swap, f"Dropped in shadow: {event.why}.", at).then(do.Announce())
    if limit := at.lack_of_room(swap):
        return _withdraw(swap, f"Dropped in shadow: {limit}.", at).then(do.Announce())
    at.require_free(swap.segments)
    moved = _move(swap, f"Confirmed in shadow: {event.why}.", at, **_once_chosen(at.policy))
    return moved.then(do.Announce()) if moved.swap.phase is Phase.APPROVAL else moved


def _approve(swap: Swap, event: on.Approved, at: Situation) -> Transition:
    at.require_free(swap.segments)
    at.require_room(swap)
    return _move(swap, f"Approved by {event.actor}.", at, **_APPLYING)


def _pin(swap: Swap, event: on.Pinned, at: Situation) -> Transition:
    why = f"{event.actor} pinned the model."
    if swap.trigger in EDITS and at.is_pinned(swap.segments):
        return _move(swap, why, at, state=SwapState.PENDING, phase=Phase.HELD)
    return _withdraw_for(swap, event.segments, why, at)


def _unpin(swap: Swap, event: on.Unpinned, at: Situation) -> Transition:
    if at.is_pinned(swap.segments):
        return Transition(swap)
    return _move(swap, f"{event.actor} unpinned the model.", at, **_once_unpinned(swap, at))


def _lapse(swap: Swap, event: on.Lapsed, at: Situation) -> Transition:
    return _withdraw_for(swap, event.segments, f"{event.why[:1].upper()}{event.why[1:]}.", at)


def _supersede(swap: Swap, event: on.Superseded, at: Situation) -> Transition:
    """No estimate undoes an edit of the files, or what labels have shown."""
    if swap.trigger in EDITS or (swap.undoes and not swap.evidence.candidates):
        return Transition(swap)
    return _withdraw_for(swap, event.segments, f"Superseded by decision {event.by}.", at)


def _overtake(swap: Swap, event: on.Overtaken, at: Situation) -> Transition:
    why, latest = f"Overtaken by swap {event.by}.", at.stream.generation
    if swap.activated_at:
        return Transition(swap) if at.assignment.serves(swap.id) else _withdraw(swap, why, at)
    if swap.segments is None:
        has_moved = at.stream.default_generation == latest
        return _withdraw(swap, why, at) if has_moved else Transition(swap)
    moved = tuple(name for name in swap.segments if at.assignment.is_current(name, latest))
    return _withdraw_for(swap, moved, why, at)


def _leave_group(swap: Swap, event: on.Discredited, at: Situation) -> Transition:
    if swap.joins != event.by:
        return Transition(swap)
    return _withdraw(swap, f"Swap {event.by}, which it was to join, failed its probation.", at)


# While it is applied.


def _issue(swap: Swap, event: on.Verified, at: Situation) -> Transition:
    if swap.generation is not None:
        return Transition(swap)
    if swap.to_version not in (None, event.version):
        why = f"the weights of {swap.to_model} have changed since the decision"
        return _fail(swap, on.Failed(why), at)
    generation = max(at.stream.issued, event.published) + 1
    spared = at.assignment.to_spare(swap)
    swap = replace(swap, generation=generation, to_version=event.version, spared=spared)
    moved = _move(swap, f"Applying as generation {generation}.", at)
    return moved.then(do.Issue(generation))


def _put_off(swap: Swap, event: on.Lapsed, at: Situation) -> Transition:
    if swap.generation is not None or at.is_pinned(swap.segments):
        return Transition(swap)
    waiting = _move(swap, f"Put off: {event.why}.", at, **_awaiting_approval(at.policy))
    return waiting.then(do.Announce())


def _note(swap: Swap, event: on.Delayed, at: Situation) -> Transition:
    return Transition(replace(swap, problem=event.problem))


def _activate(swap: Swap, event: on.Switched, at: Situation) -> Transition:
    if swap.generation is None:
        return Transition(swap)
    # Segments that join a group share its probation and its message.
    on_trial = swap.trigger in SELECTED and at.policy.probation_windows and not swap.joins
    swap = replace(swap, state=SwapState.ACTIVE, activated_at=at.now)
    moved = _move(swap, "Activated.", at, phase=Phase.PROBATION if on_trial else Phase.DONE).then(
        do.Activate(lasting=swap.trigger is not Trigger.CONFIG and not swap.restores),
        do.TellOthers(on.Outranked if swap.restores else on.Overtaken),
        do.Publish(),
        *([do.Undo(swap.undoes)] if swap.undoes else []),
        *([do.Announce()] if _is_news(swap, at) else []),
        do.ClearAlert(Builtin.SWAP_FAILED),
        do.ClearAlert(Builtin.TARGET_DIFFERS),
    )
    answered = do.ClearAlert(Builtin.RETRAINING_NEEDED, swap.segments)
    return moved if swap.restores else moved.then(answered)


def _is_news(activated: Swap, at: Situation) -> bool:
    """A swap that is rolled back everywhere reports that itself."""
    if activated.undoes:
        return at.assignment.after(activated, at.now).serves(activated.undoes)
    return not activated.joins or at.policy.needs_approval


def _fail(swap: Swap, event: on.Failed, at: Situation) -> Transition:
    summary = f"{swap.from_model} stays active, as swap {swap.id} to {swap.to_model} failed"
    reports = (do.Announce(), do.RaiseAlert(Builtin.SWAP_FAILED, f"{summary}: {event.why}"))
    swap, why = replace(swap, state=SwapState.FAILED), f"Failed: {event.why}."
    if swap.generation is None:
        return _move(swap, why, at, phase=Phase.DONE).then(*reports)
    # A target that failed may have switched all the same, so it is given the old model. Targets
    # ignore a generation that they have seen, so that needs a new one.
    reverting = _move(swap, why, at, phase=Phase.REVERTING)
    return reverting.then(do.Issue(at.stream.issued + 1), do.TellOthers(on.Outranked), *reports)


def _yield(swap: Swap, event: on.Overtaken | on.Outranked, at: Situation) -> Transition:
    return _withdraw(swap, f"Overtaken by swap {event.by}.", at)


def _revert(swap: Swap, event: on.Switched, at: Situation) -> Transition:
    return _move(swap, f"The serving target is back on {swap.from_model}.", at, phase=Phase.DONE)


# After it is active.


def _judge_rematch(swap: Swap, event: on.Judged, at: Situation) -> Transition:
    if event.verdict in (Verdict.FAILED, Verdict.OUTDATED):
        return _end_probation(swap, event, at)
    if event.verdict is Verdict.PASSED:
        swap = replace(swap, evidence=event.evidence)
        return _move(swap, f"On probation: {event.why}.", at, phase=Phase.LABELS)
    evidence = replace(event.evidence, probation=(), failed_tries=swap.evidence.failed_tries + 1)
    phase = Phase.PROBATION if evidence.failed_tries < COMPARISONS else Phase.LABELS
    why = f"The models could not be compared: {event.why}."
    return _move(replace(swap, evidence=evidence), why, at, phase=phase)


def _give_up(swap: Swap, event: on.Lapsed, at: Situation) -> Transition:
    return _end_probation(swap, on.Judged(Verdict.UNKNOWN, event.why, swap.evidence), at)


def _end_probation(swap: Swap, event: on.Judged, at: Situation) -> Transition:
    swap = replace(swap, evidence=event.evidence)
    if event.verdict is Verdict.PASSED:
        return _move(swap, "Probation passed.", at, phase=Phase.DONE)
    if event.verdict is Verdict.UNKNOWN:
        ended = _move(swap, f"Probation was inconclusive: {event.why}.", at, phase=Phase.DONE)
        return ended.then(do.Announce(Event.SWAP_INCONCLUSIVE))

    to_blame = event.verdict is Verdict.FAILED
    finding = "failed" if to_blame else "ended, as the data changed again"
    swap = _unshared(swap) if to_blame else swap  # it may serve on, by a pin or until an approval
    ended = _move(swap, f"Probation {finding}: {event.why}.", at, phase=Phase.DONE)
    ended = ended.then(do.TellOthers(on.Discredited)) if to_blame else ended
    if (served := at.assignment.served_by(swap)) is not None:
        served = tuple(name for name in served if not at.assignment.of(name).pinned)
    if at.stream.pinned or served == () or at.policy.mode == "off":
        return ended
    at.require_free(served)
    cause = "failed its probation" if to_blame else "no longer fits the data"
    reason = f"{swap.to_model} {cause}: {event.why}"
    rollback = rollback_of(swap, at.assignment, served, reason, at.now)
    compared = swap.evidence.probation if swap.phase is Phase.PROBATION else ()
    evidence = Evidence(candidates=compared, blameless=not to_blame, by_probation=True)
    order = on.Ordered(needs_approval=at.policy.mode == "recommend")
    return ended.then(do.Open(replace(rollback, evidence=evidence), order))


def _roll_back(swap: Swap, event: on.Undone, at: Situation) -> Transition:
    until = at.now + at.policy.quarantine
    blame = () if event.blameless else (do.Quarantine(swap.to_model, until, event.segments),)
    if at.assignment.serves(swap.group):
        why = f"Rolled back for {in_words(event.segments or ())} by swap {event.by}: {event.why}."
        return Transition(swap) if swap.joins else _add_step(swap, why, at).then(*blame)
    why = f"Rolled back by swap {event.by}: {event.why}."
    if swap.activated_at is None:
        return Transition(swap) if swap.phase is Phase.DONE else _withdraw(swap, why, at)
    moved = _move(swap, why, at, phase=Phase.DONE, state=SwapState.ROLLED_BACK)
    return moved if swap.joins else moved.then(do.Announce(), *blame)


# Shared by the transitions.

_APPLYING = {"state": SwapState.PENDING, "phase": Phase.APPLYING}


def _awaiting_approval(policy: SwapPolicy) -> Mapping[str, Any]:
    state = SwapState.RECOMMENDED if policy.mode == "recommend" else SwapState.PENDING
    return {"state": state, "phase": Phase.APPROVAL}


def _once_chosen(policy: SwapPolicy) -> Mapping[str, Any]:
    return _awaiting_approval(policy) if policy.needs_approval else _APPLYING


def _once_unpinned(edit: Swap, at: Situation) -> Mapping[str, Any]:
    """Whoever edits the config has chosen the model. A file can be overwritten by any job."""
    waits = at.applying or (edit.trigger is Trigger.WEIGHTS and at.policy.needs_approval)
    return _awaiting_approval(at.policy) if waits else _APPLYING


def _move(swap: Swap, why: str, at: Situation, **changes: Any) -> Transition:
    return _add_step(replace(swap, phase_time=at.now, problem=None, **changes), why, at)


def _add_step(swap: Swap, why: str, at: Situation) -> Transition:
    return Transition(replace(swap, steps=(*swap.steps[1 - _MAX_STEPS :], Step(at.now, why))))


def _withdraw(swap: Swap, why: str, at: Situation) -> Transition:
    """End a swap. A recommendation remains one, but can no longer be approved."""
    state = SwapState.KEPT if swap.state is SwapState.PENDING else swap.state
    return _move(swap, why, at, phase=Phase.DONE, state=state)


def _withdraw_for(swap: Swap, segments: Scope, why: str, at: Situation) -> Transition:
    """End a swap for these segments, and let it go on for any others."""
    if segments is None:
        return _withdraw(swap, why, at)
    if not (gone := sorted(set(segments).intersection(swap.segments or ()))):
        return Transition(swap)
    if not (left := tuple(sorted(set(swap.segments or ()).difference(gone)))):
        return _withdraw(_unshared(swap), why, at)
    return _add_step(replace(swap, segments=left), f"No longer for {in_words(gone)}. {why}", at)


def _unshared(swap: Swap) -> Swap:
    """Without its signature, so that no later segment joins it."""
    return replace(swap, evidence=replace(swap.evidence, signature=()))


NEW = None
"""The phase of a swap that is not stored yet."""

# fmt: off
TRANSITIONS: Mapping[tuple[Phase | None, type], Callable[[Swap, Any, Situation], Transition]] = {
    # Phase           Event             Does              Next phase, for the segments concerned
    (NEW,             on.Decided):      _decide,        # shadow, approval, applying or done
    (NEW,             on.Ordered):      _order,         # held, approval or applying
    (Phase.SHADOW,    on.ShadowEnded):  _leave_shadow,  # approval, applying or done
    (Phase.SHADOW,    on.Joined):       _join,          # shadow
    (Phase.SHADOW,    on.Pinned):       _pin,           # done
    (Phase.SHADOW,    on.Lapsed):       _lapse,         # done
    (Phase.SHADOW,    on.Superseded):   _supersede,     # done
    (Phase.SHADOW,    on.Overtaken):    _overtake,      # done
    (Phase.HELD,      on.Unpinned):     _unpin,         # approval or applying
    (Phase.HELD,      on.Lapsed):       _lapse,         # done
    (Phase.HELD,      on.Overtaken):    _overtake,      # done
    (Phase.APPROVAL,  on.Approved):     _approve,       # applying
    (Phase.APPROVAL,  on.DecidedAgain): _refresh,       # approval
    (Phase.APPROVAL,  on.Joined):       _join,          # approval
    (Phase.APPROVAL,  on.Pinned):       _pin,           # held or done
    (Phase.APPROVAL,  on.Lapsed):       _lapse,         # done
    (Phase.APPROVAL,  on.Superseded):   _supersede,     # done, unless it is an edit
    (Phase.APPROVAL,  on.Overtaken):    _overtake,      # done
    (Phase.APPROVAL,  on.Discredited):  _leave_group,   # done, if it was to join that group
    (Phase.APPROVAL,  on.Undone):       _roll_back,     # done, if it was to join that group
    (Phase.APPLYING,  on.Verified):     _issue,         # applying or done
    (Phase.APPLYING,  on.Delayed):      _note,          # applying
    (Phase.APPLYING,  on.Lapsed):       _put_off,       # approval
    (Phase.APPLYING,  on.Switched):     _activate,      # probation or done
    (Phase.APPLYING,  on.Failed):       _fail,          # reverting or done
    (Phase.REVERTING, on.Delayed):      _note,          # reverting
    (Phase.REVERTING, on.Switched):     _revert,        # done
    (Phase.REVERTING, on.Outranked):    _yield,         # done
    (Phase.REVERTING, on.Overtaken):    _yield,         # done
    (Phase.PROBATION, on.Judged):       _judge_rematch, # probation, labels or done
    (Phase.PROBATION, on.Lapsed):       _give_up,       # done
    (Phase.PROBATION, on.Overtaken):    _overtake,      # done
    (Phase.PROBATION, on.Undone):       _roll_back,     # probation, for its other segments
    (Phase.LABELS,    on.Judged):       _end_probation, # done
    (Phase.LABELS,    on.Overtaken):    _overtake,      # done
    (Phase.LABELS,    on.Undone):       _roll_back,     # labels, for its other segments
    (Phase.DONE,      on.Joined):       _join,          # done, if it kept the model
    (Phase.DONE,      on.Undone):       _roll_back,     # done
}
# fmt: on
