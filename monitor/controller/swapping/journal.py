"""Running the swap machine on the database: its swaps are stored, and its effects carried out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import assert_never

from monitor.controller.swapping.reports import deliver
from monitor.domain.errors import Conflict
from monitor.domain.swaps import Phase, StreamState, Swap
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import streams, swaps
from monitor.store.database import Database, Transaction
from monitor.swaps import effects as do
from monitor.swaps.events import SwapEvent, Undone
from monitor.swaps.machine import Situation, advance
from monitor.swaps.policy import SwapPolicy


class Journal:
    """The caller holds the stream's lock, and delivers the `reports` in the same transaction."""

    def __init__(self, tx: Transaction, stream: str, policy: SwapPolicy, now: datetime) -> None:
        self.tx, self.now = tx, now
        self._stream, self._policy = stream, policy
        self.reports: list[tuple[Swap, do.Report]] = []

    @property
    def state(self) -> StreamState:
        return streams.get(self.tx, self._stream)

    @property
    def unfinished(self) -> list[Swap]:
        return swaps.unfinished(self.tx, self._stream)

    def situation(self, of: int = 0) -> Situation:
        others = (swap for swap in self.unfinished if swap.id != of)
        applying = next((swap for swap in others if swap.phase is Phase.APPLYING), None)
        return Situation(self.state, self._policy, self.now, applying)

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
                self.tell_all(event(swap.id), but=swap.id)
            case do.Undo(undone_id):
                if undone := swaps.find(self.tx, undone_id):
                    self.tell(undone, Undone(swap.id, swap.reason, swap.evidence.blameless))
            case do.Open(other, order):
                self.tell(other, order)
            case do.Issue(generation):
                streams.update(self.tx, self._stream, issued=generation)
            case do.Activate(lasting):
                streams.activate(self.tx, swap, self.now, lasting=lasting)
            case do.Quarantine(model, until):
                streams.quarantine(self.tx, self._stream, model, until)
            case do.Publish() | do.Announce() | do.RaiseAlert() | do.ClearAlert():
                self.reports.append((swap, effect))
            case _:
                assert_never(effect)


@contextmanager
def open_journal(writer: Leadership | Database, stream: Stream, now: datetime) -> Iterator[Journal]:
    """One transaction. A `Conflict` undoes it quietly: the job looks again at its next turn."""
    with suppress(Conflict), writer.write() as tx:
        streams.lock(tx, stream.name)
        journal = Journal(tx, stream.name, stream.settings.swap.policy, now)
        yield journal
        for swap, report in journal.reports:
            deliver(tx, stream, swap, report, now)


def tell(writer: Leadership, stream: Stream, swap: Swap, event: SwapEvent, now: datetime) -> bool:
    """Returns whether the event was taken."""
    with open_journal(writer, stream, now) as journal:
        journal.tell(swap, event)
        return True
    return False


def _progress(swap: Swap | None) -> object:
    return swap and (swap.phase, swap.steps)
