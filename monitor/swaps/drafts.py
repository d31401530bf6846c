"""Swaps as they are before the machine has seen them."""

from dataclasses import replace
from datetime import datetime

from monitor.domain.assignment import Assignment
from monitor.domain.swaps import ActiveModel, Phase, Scope, StreamState, Swap, SwapState, Trigger


def draft(
    state: StreamState,
    trigger: Trigger,
    to_model: str,
    reason: str,
    now: datetime,
    to_version: str | None = None,
) -> Swap:
    """For the whole stream."""
    return Swap(
        stream=state.name,
        time=now,
        trigger=trigger,
        from_model=state.model,
        from_version=state.version,
        to_model=to_model,
        to_version=to_version,
        state=SwapState.PENDING,
        phase=Phase.APPLYING,
        phase_time=now,
        reason=reason,
    )


def limited(swap: Swap, segments: Scope, active: ActiveModel) -> Swap:
    """The draft for some segments, which have this model."""
    return replace(swap, segments=segments, from_model=active.model, from_version=active.version)


def rollback_of(
    swap: Swap, assignment: Assignment, segments: Scope, reason: str, now: datetime
) -> Swap:
    undoing = draft(assignment.stream, Trigger.ROLLBACK, swap.from_model, reason, now)
    undoing = limited(undoing, segments, assignment.of_all(segments))
    return replace(undoing, undoes=swap.id, alert_id=swap.alert_id)


def restoration(state: StreamState, reason: str, now: datetime) -> Swap:
    """Gives servers the assignment again, under a generation that none can have seen."""
    return draft(state, Trigger.SERVING, state.model, reason, now, state.version)
