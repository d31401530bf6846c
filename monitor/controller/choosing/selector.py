"""Asking for a selection when one is due, and turning its result into a decision."""

import hashlib
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain, islice

from monitor.controller.choosing.decisions import join_group, store_decision, unmoved
from monitor.controller.choosing.segments import DueSegments
from monitor.controller.choosing.trigger import DueSelection, due_selection, lags
from monitor.controller.swapping.journal import open_journal
from monitor.domain.decisions import Outcome
from monitor.domain.errors import ModelError
from monitor.domain.swaps import SELECTED, Evidence, StreamState, Swap, Trigger
from monitor.domain.tasks import Purpose, Task
from monitor.runtime.circumstances import swaps_by_segment
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import baselines, streams, swaps
from monitor.store.database import Transaction
from monitor.store.work import tasks
from monitor.store.zoo import assignments
from monitor.swaps.drafts import draft, limited

_HOME_CHECKS = timedelta(seconds=5)  # the least time between two, whatever the cooldown
_AT_ONCE = 32  # selections that are asked for, of each trigger
_REMEMBERED = 256
_BETWEEN_JOINS = (timedelta(seconds=1), timedelta(seconds=30))


class Selector:
    """One stream's. It remembers only what spares it repeating work."""

    def __init__(self, stream: Stream, clock: Clock) -> None:
        self._stream, self._clock = stream, clock
        self._considered: deque[str] = deque(maxlen=_REMEMBERED)
        self._home_check_at = clock()
        self._join_at: dict[int, datetime] = {}  # by the group's swap

    def run(self, leadership: Leadership) -> bool:
        """Returns whether it asked for a selection or ended one."""
        with leadership.database.read() as tx:
            asked = tasks.listed(tx, self._stream.name, [Purpose.SELECTION])
            state = streams.get(tx, self._stream.name)
            assignment = assignments.of(tx, state) if asked else None
        if outdated := [task for task in asked if assignment and unmoved(assignment, task) == ()]:
            with leadership.write() as tx:
                tasks.remove(tx, outdated)
            return True
        if any(self._conclude(leadership, task) for task in asked if task.result):
            return True
        may_ask = self._stream.settings.swap.mode != "off" and not state.pinned
        return may_ask and self._ask(leadership, state, [t.draft for t in asked if t.draft])

    def _ask(self, leadership: Leadership, state: StreamState, asked: Sequence[Swap]) -> bool:
        stream, now = self._stream, self._clock()
        with leadership.database.read() as tx:
            if swaps_by_segment(tx, stream.name, stream.settings):
                joining, due = self._of_segments(tx, state, asked, now)
            else:
                joining, due = {}, [] if asked else self._of_stream(tx, state, now)
        if any(self._join(leadership, group, names) for group, names in joining.items()):
            return True
        if lagging := [each for each in due if lags(stream, each)]:
            with leadership.database.read() as tx:
                self._considered += (_basis(tx, stream, each) for each in lagging)
        if not (due := [each for each in due if each not in lagging]):
            return False
        with open_journal(leadership, stream, now) as journal:
            if journal.state != state:
                return True  # an operator has stepped in, so the next turn looks again
            for each in due:
                tasks.add(journal.tx, _task(stream, state, each, now))
            if due[0].trigger is Trigger.REQUEST:
                journal.update(selection_requested=False, requested_segments=None)
        if any(each.trigger is Trigger.HOME for each in due):
            self._home_check_at = now + max(stream.settings.swap.cooldown, _HOME_CHECKS)
        return True

    def _of_stream(self, tx: Transaction, state: StreamState, now: datetime) -> list[DueSelection]:
        due = due_selection(tx, self._stream, state, now, homeward=now >= self._home_check_at)
        found = [due] if due else []
        return found if state.selection_requested else self._new(tx, found, ())

    def _of_segments(
        self, tx: Transaction, state: StreamState, asked: Sequence[Swap], now: datetime
    ) -> tuple[dict[int, list[str]], list[DueSelection]]:
        """A request that cannot be met yet stays, and holds up no other segment."""
        segments = DueSegments(tx, self._stream, asked, now)
        if state.selection_requested and (
            due := list(segments.requested(state.requested_segments))
        ):
            return {}, due
        joining, firing = segments.firing()
        due = self._new(tx, firing, asked)
        if not due and now >= self._home_check_at:
            self._home_check_at = now + _HOME_CHECKS
            due = self._new(tx, segments.homeward(), asked)
        return joining, due

    def _new(
        self, tx: Transaction, due: Iterable[DueSelection], asked: Sequence[Swap]
    ) -> list[DueSelection]:
        """Those that could end otherwise than an earlier one, as far as there is room."""
        if (first := next(due := iter(due), None)) is None:
            return []
        recent = swaps.recent(tx, self._stream.name, SELECTED, _AT_ONCE)
        known = {*self._considered, *(swap.evidence.basis for swap in recent)}
        room = _AT_ONCE - sum(swap.trigger is first.trigger for swap in asked)
        looked_at = islice(chain([first], due), _REMEMBERED)
        new = (each for each in looked_at if _basis(tx, self._stream, each) not in known)
        return list(islice(new, max(room, 0)))

    def _join(self, leadership: Leadership, group: int, segments: Sequence[str]) -> bool:
        """Each join is an activation that servers hear of, so later ones gather for longer."""
        now = self._clock()
        self._join_at = {swap: time for swap, time in self._join_at.items() if time > now}
        if group in self._join_at:
            return False
        with open_journal(leadership, self._stream, now) as journal:
            if (joined := join_group(journal, group, segments)) and joined.activated_at:
                least, most = _BETWEEN_JOINS
                self._join_at[group] = now + min(max((now - joined.activated_at) / 2, least), most)
            return joined is not None
        return False

    def _conclude(self, leadership: Leadership, task: Task) -> bool:
        if not self._has_winner(task):
            with leadership.write() as tx:
                tasks.remove(tx, [task])
                tasks.add(tx, replace(task, settings="", result=None, id=0))
            return True
        with open_journal(leadership, self._stream, self._clock()) as journal:
            assert task.draft is not None
            # The zoo may have gained a derived model, which is no reason to compare again.
            due = DueSelection(task.draft.trigger, task.question)
            basis = _basis(journal.tx, self._stream, due)
            store_decision(journal, self._stream, task, basis)
            tasks.remove(journal.tx, [task])
            self._considered.append(basis)
            return True
        return False

    def _has_winner(self, task: Task) -> bool:
        """Another replica may have other weights, or have dropped a derived model meanwhile.

        Then this one does the task itself.
        """
        decision = task.result.decision if task.result else None
        winner = decision.candidate(decision.choice) if decision else None
        if not (decision and winner and decision.outcome is Outcome.SWAP):
            return True
        if winner.name not in (zoo := self._stream.scorers.zoo).entries:
            return False
        try:
            return not task.settings or zoo.load_in_time(winner.name).version == winner.version
        except ModelError:
            return False


def _task(stream: Stream, state: StreamState, due: DueSelection, now: datetime) -> Task:
    active = due.question.active
    swap = replace(
        limited(draft(state, due.trigger, active.model, "", now), due.segments, active),
        evidence=Evidence(signature=due.signature),
        alert_id=due.alert.id if due.alert else None,
    )
    urgent = due.trigger is not Trigger.HOME
    return Task(stream.name, Purpose.SELECTION, due.question, stream.digest, urgent, draft=swap)


def _basis(tx: Transaction, stream: Stream, due: DueSelection) -> str:
    facts = (
        due.trigger,
        due.question.windows,
        sorted(due.question.quarantined),
        due.question.room,
        stream.digest,
        stream.settings.swap.adapt,
        dict(stream.scorers.zoo.entries),
        [info.digest for info in baselines.catalogue(tx, stream.name)],
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
