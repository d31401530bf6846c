"""What operators can do to swaps. Each action is audited, and the controller carries it out."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from monitor.config.loading import suggest
from monitor.controller.operator import Operator
from monitor.controller.swapping.journal import Journal
from monitor.domain.alerts import Builtin
from monitor.domain.assignment import Assignment, in_words
from monitor.domain.errors import Conflict, NotFound
from monitor.domain.records import OVERFLOW_SEGMENT
from monitor.domain.swaps import Phase, Scope, Swap, Trigger
from monitor.store import alerts, swaps
from monitor.swaps.drafts import draft, limited, restoration, rollback_of
from monitor.swaps.events import Approved, Ordered, Pinned, Unpinned
from monitor.swaps.outlook import waits_for

Named = Collection[str] | None

_SUGGESTED = 20


@dataclass(frozen=True, kw_only=True)
class Actions(Operator):
    """Methods raise `NotFound` or `Conflict`, and then change nothing.

    Each takes the `generation` that the operator saw, and is refused if what it would act on has
    changed since. Without `segments`, it acts on the whole stream.
    """

    models: Collection[str]

    def select_now(self, generation: int | None = None, segments: Named = None) -> None:
        """Score the zoo on the newest windows, whether or not a rule fires."""
        with self._journal("select", generation, segments) as (journal, scope):
            if self.settings.swap.mode == "off":
                raise Conflict(f"swap.mode is off for {self.stream}; `rank` scores the zoo anyway")
            journal.situation().require_free(scope)
            if edit := next((s for s in journal.unfinished if s.is_waiting_edit), None):
                raise Conflict(f"an edit comes first. {waits_for(edit)}")
            state = journal.state
            if scope and state.selection_requested:
                earlier = state.requested_segments
                scope = earlier and tuple(sorted({*earlier, *scope}))
            journal.update(selection_requested=True, requested_segments=scope)

    def approve(self, swap_id: int, generation: int | None = None) -> Swap:
        with self._journal("approve", None, None, swap=swap_id) as (journal, _):
            asked = swaps.find(journal.tx, swap_id)
            self._require_unmoved(journal, generation, asked.segments if asked else None)
            return journal.tell(self._awaiting(journal, swap_id), Approved(self.actor))

    def swap(self, model: str, generation: int | None = None, segments: Named = None) -> Swap:
        with self._journal("swap", generation, segments, model=model) as (journal, scope):
            if swap := self._swap_to(journal, model, scope):
                return swap
            if scope or not alerts.unresolved(journal.tx, self.stream, rule=Builtin.TARGET_DIFFERS):
                raise Conflict(f"{model} is already active")
            reason = f"{self.actor} gave {model} back to the serving target"
            return journal.tell(restoration(journal.state, reason, journal.now), Ordered())

    def roll_back(self, generation: int | None = None, segments: Named = None) -> Swap:
        """Go back to the model before the last swap, and quarantine the active one."""
        with self._journal("rollback", generation, segments) as (journal, scope):
            journal.situation().require_free(scope)
            last = self._arrival(journal, scope)
            if last.trigger is Trigger.WEIGHTS:
                raise Conflict(
                    "the last swap replaced the weights; put the old file back and reload"
                )
            if last.trigger is Trigger.ROLLBACK:
                raise Conflict("the last swap was a rollback; swap to the model that you want")
            if last.from_model == last.to_model:
                raise Conflict("the segments had different models; swap to those that you want")
            self._require_model(last.from_model)
            assignment, reason = journal.assignment, f"{self.actor} rolled back swap {last.id}"
            scope = scope or assignment.served_by(last)
            return journal.tell(
                rollback_of(last, assignment, scope, reason, journal.now), Ordered()
            )

    def pin(
        self, model: str | None = None, generation: int | None = None, segments: Named = None
    ) -> Swap | None:
        """Allow no further swaps, after one to `model` if that is not the active model."""
        with self._journal("pin", generation, segments, model=model) as (journal, scope):
            journal.situation().require_free(despite_pin=True)
            journal.set_pin(scope, True)
            journal.tell_all(Pinned(self.actor, scope))
            journal.set_pin(scope, False)
            swap = None if model is None else self._swap_to(journal, model, scope)
            journal.set_pin(scope, True)
            if scope is None:
                journal.update(selection_requested=False, requested_segments=None)
            return swap

    def unpin(self, generation: int | None = None, segments: Named = None) -> None:
        with self._journal("unpin", generation, segments, is_leaving=True) as (journal, scope):
            if scope and journal.state.pinned:
                raise Conflict(f"the whole of {self.stream} is pinned; unpin it without a segment")
            if scope:  # a swap that servers have heard of must go on passing these segments over
                journal.situation().require_free(despite_pin=True)
            journal.set_pin(scope, False)
            journal.tell_all(Unpinned(self.actor))

    @contextmanager
    def _journal(
        self,
        action: str,
        generation: int | None,
        segments: Named,
        *,
        is_leaving: bool = False,
        **arguments: Any,
    ) -> Iterator[tuple[Journal, Scope]]:
        """An operator's own events send no messages, so the journal has no reports to deliver."""
        scope = tuple(sorted(set(segments))) if segments else None
        with self.audited(action, **arguments, **({"segments": scope} if scope else {})) as tx:
            journal = Journal(tx, self.stream, self.settings.swap.policy, self.clock())
            # A pin may outlast `per_segment`, and must still come off.
            if scope and not self.settings.swap.per_segment and not is_leaving:
                raise Conflict(f"one model serves all of {self.stream}; set swap.per_segment")
            self._require_segments(journal.assignment, scope or ())
            self._require_unmoved(journal, generation, scope)
            yield journal, scope

    def _require_segments(self, assignment: Assignment, segments: Collection[str]) -> None:
        known = (assignment.known | assignment.own.keys()) - {OVERFLOW_SEGMENT}
        if unknown := [name for name in segments if name not in known]:
            hint = f"; {suggest(unknown[0], known)}" if 0 < len(known) <= _SUGGESTED else ""
            raise NotFound(f"{self.stream} has no segment {unknown[0]!r}{hint}")

    def _require_unmoved(self, journal: Journal, seen: int | None, scope: Scope) -> None:
        """Swaps of other segments raise the stream's generation too, and are no obstacle."""
        state, active = journal.state, journal.assignment.of_all(scope)
        earliest = state.generation if scope is None else active.generation
        if seen is not None and not earliest <= seen <= state.generation:
            raise Conflict(
                f"{self.stream} has moved from generation {seen} to {state.generation}, "
                f"and {active.model} is active; look again before you act"
            )

    def _swap_to(self, journal: Journal, model: str, scope: Scope) -> Swap | None:
        """None if they all have that model already."""
        assignment = journal.assignment
        if scope is None:
            free = (own for own in assignment.own.values() if not own.pinned)
            if all(active.model == model for active in (assignment.default, *free)):
                return None
        elif not (scope := tuple(name for name in scope if assignment.of(name).model != model)):
            return None
        journal.situation().require_free(scope)
        self._require_model(model)
        if len(had := {assignment.of(name).weights for name in scope or ()}) > 1:
            names = " and ".join(sorted({name for name, _ in had}))
            raise Conflict(f"the segments have {names}; swap those of one model at a time")
        reason = f"{self.actor} chose {model}"
        swap = draft(journal.state, Trigger.OPERATOR, model, reason, journal.now)
        return journal.tell(limited(swap, scope, assignment.of_all(scope)), Ordered())

    def _arrival(self, journal: Journal, scope: Scope) -> Swap:
        """The swap that brought in these segments' model, or else the stream's last."""
        assignment = journal.assignment
        if len(arrivals := {assignment.of(name).arrival for name in scope or ()}) > 1:
            raise Conflict("different swaps moved these segments; roll back one swap's at a time")
        tx = journal.tx
        if swap := swaps.find(tx, arrivals.pop()) if scope else swaps.last_arrival(tx, assignment):
            return swap
        raise Conflict(f"{in_words(scope or [self.stream])} has had no swap to roll back")

    def _awaiting(self, journal: Journal, swap_id: int) -> Swap:
        """The swap, or the later decision that recommends the same thing again."""
        asked = swaps.find(journal.tx, swap_id)
        if asked is None or asked.stream != self.stream:
            raise NotFound(f"{self.stream} has no swap {swap_id}")
        if asked.phase is Phase.HELD:
            journal.situation().require_free(asked.segments)
        for swap in journal.unfinished:
            if swap.phase is Phase.APPROVAL and _change(swap) == _change(asked):
                return swap
        last_step = f" {asked.steps[-1].text}" if asked.steps else ""
        raise Conflict(f"swap {swap_id} is {asked.state}, and not awaiting approval.{last_step}")

    def _require_model(self, model: str) -> None:
        if model not in self.models:
            raise NotFound(f"the zoo has no model {model}; {suggest(model, self.models)}")


def _change(swap: Swap) -> tuple[str, str, str | None, Scope]:
    return swap.from_version, swap.to_model, swap.to_version, swap.segments
