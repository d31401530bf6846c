"""Running the swap machine on the database: its swaps are stored, and its effects carried out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, assert_never

from monitor.controller.swapping.reports import deliver
from monitor.domain.assignment import Assignment
from monitor.domain.errors import Conflict
from monitor.domain.swaps import Phase, Scope, StreamState, Swap
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import streams, swaps
from monitor.store.database import Database, Transaction
from monitor.store.zoo import assignments, quarantines
from monitor.swaps import effects as do
from monitor.swaps.events import Superseded, SwapEvent, Undone
from monitor.swaps.machine import advance
from monitor.swaps.policy import SwapPolicy
from monitor.swaps.situation import Situation


class Journal:
    """The caller holds the stream's lock, and delivers the `reports` in the same transaction."""

    def __init__(self, tx: Transaction, stream: str, policy: SwapPolicy, now: datetime) -> None:
        self.tx, self.now = tx, now
        self._stream, self._policy = stream, policy
        self.reports: list[tuple[Swap, do.Report]] = []
        self._assignment: Assignment | None = None

    @property
    def assignment(self) -> Assignment:
        self._assignment = self._assignment or assignments.read(self.tx, self._stream)
        return self._assignment

    @property
    def state(self) -> StreamState:
        return self.assignment.stream

    def update(self, **changes: Any) -> None:
        """Change the stream's state, apart from its models."""
        self._assign(replace(self.assignment, stream=replace(self.state, **changes)))

    def set_pin(self, segments: Scope, pinned: bool) -> None:
        if segments is None:
            self.update(pinned=pinned)
            return
        before = self.assignment
        pins = {n: replace(before.own.get(n, before.default), pinned=pinned) for n in segments}
        self._assign(replace(before, own={**before.own, **pins}))

    @property
    def unfinished(self) -> list[Swap]:
        return swaps.unfinished(self.tx, self._stream)

    def situation(self, of: int = 0) -> Situation:
        others = (swap for swap in self.unfinished if swap.id != of)
        applying = next((swap for swap in others if swap.phase is Phase.APPLYING), None)
        return Situation(self.assignment, self._policy, self.now, applying)

    def tell(self, swap: Swap, event: SwapEvent) -> Swap:
        """Raises `Conflict` if the event may not happen, or the swap has moved on."""
        if swap.id and _progress(swaps.find(self.tx, swap.id)) != _progress(swap):
            raise Conflict(f"swap {swap.id} has moved on")
        moved, effects = advance(swap, event, self.situation(swap.id))
        if not swap.id or moved != swap:
            moved = swaps.save(self.tx, moved)
        for effect in effects:
            self._carry_out(moved, effect)
        return moved

    def tell_all(self, event: SwapEvent, but: int = 0) -> None:
        for swap in self.unfinished:
            if swap.id != but:
                self.tell(swap, event)

    def _carry_out(self, swap: Swap, effect: do.Effect) -> None:
        match effect:
            case do.TellOthers(event):
                told = Superseded(swap.id, swap.segments) if event is Superseded else event(swap.id)
                self.tell_all(told, but=swap.id)
            case do.Undo(undone_id):
                undoing = Undone(swap.id, swap.reason, swap.evidence.blameless, swap.segments)
                if undone := swaps.find(self.tx, undone_id):
                    for each in (undone, *swaps.joined_to(self.tx, undone)):
                        self.tell(each, undoing)
            case do.Open(other, order):
                self.tell(other, order)
            case do.Issue(generation):
                self.update(issued=generation)
            case do.Activate(lasting):
                self._assign(self.assignment.after(swap, self.now))
                if lasting and (swap.segments is None or swap.spared is not None):
                    self.update(swapped=True)
                quarantines.lift(self.tx, self._stream, swap.to_model, swap.segments)
            case do.Quarantine(model, until, segments):
                quarantines.add(self.tx, self._stream, model, until, segments)
            case do.Publish() | do.Announce() | do.RaiseAlert() | do.ClearAlert():
                self.reports.append((swap, effect))
            case _:
                assert_never(effect)

    def _assign(self, after: Assignment) -> None:
        assignments.save(self.tx, self.assignment, after)
        self._assignment = after


@contextmanager
def open_journal(writer: Leadership | Database, stream: Stream, now: datetime) -> Iterator[Journal]:
    """One transaction. A `Conflict` undoes it quietly: the job looks again at its next turn."""
    with suppress(Conflict), writer.write() as tx:
        streams.lock(tx, stream.name)
        journal = Journal(tx, stream.name, stream.settings.swap.policy, now)
        yield journal
        for swap, report in journal.reports:
            deliver(tx, stream, journal.assignment, swap, report, now)


def tell(writer: Leadership, stream: Stream, swap: Swap, event: SwapEvent, now: datetime) -> bool:
    """Returns whether the event was taken."""
    with open_journal(writer, stream, now) as journal:
        journal.tell(swap, event)
        return True
    return False


def _progress(swap: Swap | None) -> object:
    return swap and (swap.phase, swap.steps, swap.segments)
