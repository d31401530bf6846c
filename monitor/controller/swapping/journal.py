"""Opening swaps and moving them on. The caller holds the stream's lock."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from monitor.domain.swaps import Phase, Step, StreamState, Swap, SwapState, Trigger
from monitor.store import streams, swaps
from monitor.store.database import Transaction

WAITING = (Phase.SHADOW, Phase.APPROVAL)


def draft(state: StreamState, trigger: Trigger, to_model: str, reason: str, now: datetime) -> Swap:
    """A swap that is to be applied at once."""
    return Swap(
        stream=state.name,
        time=now,
        trigger=trigger,
        from_model=state.model,
        from_version=state.version,
        to_model=to_model,
        to_version=None,
        state=SwapState.PENDING,
        phase=Phase.APPLYING,
        phase_time=now,
        reason=reason,
    )


def rollback_of(swap: Swap, state: StreamState, reason: str, now: datetime) -> Swap:
    undoing = draft(state, Trigger.ROLLBACK, swap.from_model, reason, now)
    return replace(undoing, undoes=swap.id, alert_id=swap.alert_id)


def begin(tx: Transaction, swap: Swap) -> Swap:
    """Store a new decision. It replaces any that was still waiting."""
    stored = swaps.save(tx, swap)
    for other in swaps.unfinished(tx, swap.stream):
        if other.id != stored.id and other.phase in WAITING:
            withdraw(tx, other, f"Superseded by decision {stored.id}.", swap.time)
    return stored


def move(
    tx: Transaction, swap: Swap, phase: Phase, why: str, now: datetime, **changes: Any
) -> Swap:
    steps = (*swap.steps, Step(now, why))
    return swaps.save(tx, replace(swap, phase=phase, phase_time=now, steps=steps, **changes))


def withdraw(tx: Transaction, swap: Swap, why: str, now: datetime) -> Swap:
    """End a swap that was waiting. A recommendation remains one, but can no longer be approved."""
    state = SwapState.KEPT if swap.state is SwapState.PENDING else swap.state
    return move(tx, swap, Phase.DONE, why, now, state=state)


def applying(tx: Transaction, stream: str) -> Swap | None:
    return next((s for s in swaps.unfinished(tx, stream) if s.phase is Phase.APPLYING), None)


def hold(tx: Transaction, swap: Swap) -> bool:
    """Take the stream's lock, and say whether the swap is still as it was read."""
    streams.lock(tx, swap.stream)
    stored = swaps.find(tx, swap.id)
    return stored is not None and (stored.phase, stored.steps) == (swap.phase, swap.steps)
