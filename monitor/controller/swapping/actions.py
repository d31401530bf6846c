"""What operators can do to swaps. Each action is audited, and the controller carries it out."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from monitor.config.loading import suggest
from monitor.controller.operator import Operator
from monitor.controller.swapping.journal import Journal
from monitor.domain.alerts import Builtin
from monitor.domain.errors import Conflict, NotFound
from monitor.domain.swaps import Phase, Swap, Trigger
from monitor.store import alerts, streams, swaps
from monitor.swaps.drafts import draft, restoration, rollback_of
from monitor.swaps.events import Approved, Ordered, Pinned, Unpinned
from monitor.swaps.machine import require_free
from monitor.swaps.outlook import waits_for


@dataclass(frozen=True, kw_only=True)
class Actions(Operator):
    """Methods raise `NotFound` or `Conflict`, and then change nothing.

    Each takes the `generation` that the operator saw, and is refused if the stream has left it.
    """

    models: Collection[str]

    def select_now(self, generation: int | None = None) -> None:
        """Score the zoo on the newest windows, whether or not a rule fires."""
        with self._journal("select", generation) as journal:
            if self.settings.swap.mode == "off":
                raise Conflict(f"swap.mode is off for {self.stream}; `rank` scores the zoo anyway")
            require_free(journal.situation())
            if edit := next((s for s in journal.unfinished if s.is_waiting_edit), None):
                raise Conflict(f"an edit comes first. {waits_for(edit)}")
            streams.update(journal.tx, self.stream, selection_requested=True)

    def approve(self, swap_id: int, generation: int | None = None) -> Swap:
        with self._journal("approve", generation, swap=swap_id) as journal:
            return journal.tell(self._awaiting(journal, swap_id), Approved(self.actor))

    def swap(self, model: str, generation: int | None = None) -> Swap:
        with self._journal("swap", generation, model=model) as journal:
            state = journal.state
            if model != state.model:
                require_free(journal.situation())
                return self._swap_to(journal, model)
            if not alerts.unresolved(journal.tx, self.stream, rule=Builtin.TARGET_DIFFERS):
                raise Conflict(f"{model} is already active")
            reason = f"{self.actor} gave {model} back to the serving target"
            return journal.tell(restoration(state, reason, journal.now), Ordered())

    def roll_back(self, generation: int | None = None) -> Swap:
        """Go back to the model before the last swap, and quarantine the active one."""
        with self._journal("rollback", generation) as journal:
            require_free(journal.situation())
            last = swaps.arrival(journal.tx, journal.state)
            if last is None:
                raise Conflict(f"{self.stream} has had no swap to roll back")
            if last.trigger is Trigger.WEIGHTS:
                raise Conflict(
                    "the last swap replaced the weights; put the old file back and reload"
                )
            if last.trigger is Trigger.ROLLBACK:
                raise Conflict("the last swap was a rollback; swap to the model that you want")
            self._require_model(last.from_model)
            reason = f"{self.actor} rolled back swap {last.id}"
            return journal.tell(rollback_of(last, journal.state, reason, journal.now), Ordered())

    def pin(self, model: str | None = None, generation: int | None = None) -> Swap | None:
        """Allow no further swaps, after one to `model` if that is not the active model."""
        with self._journal("pin", generation, model=model) as journal:
            require_free(journal.situation(), despite_pin=True)
            journal.tell_all(Pinned(self.actor))
            streams.update(journal.tx, self.stream, pinned=False)
            stays = model is None or model == journal.state.model
            swap = None if stays else self._swap_to(journal, str(model))
            streams.update(journal.tx, self.stream, pinned=True, selection_requested=False)
            return swap

    def unpin(self, generation: int | None = None) -> None:
        with self._journal("unpin", generation) as journal:
            streams.update(journal.tx, self.stream, pinned=False)
            journal.tell_all(Unpinned(self.actor))

    @contextmanager
    def _journal(self, action: str, generation: int | None, **arguments: Any) -> Iterator[Journal]:
        """An operator's own events send no messages, so the journal has no reports to deliver."""
        with self.audited(action, **arguments) as tx:
            journal = Journal(tx, self.stream, self.settings.swap.policy, self.clock())
            if generation is not None and (state := journal.state).generation != generation:
                raise Conflict(
                    f"{self.stream} has moved from generation {generation} to {state.generation}, "
                    f"and {state.model} is active; look again before you act"
                )
            yield journal

    def _swap_to(self, journal: Journal, model: str) -> Swap:
        self._require_model(model)
        reason = f"{self.actor} chose {model}"
        swap = draft(journal.state, Trigger.OPERATOR, model, reason, journal.now)
        return journal.tell(swap, Ordered())

    def _awaiting(self, journal: Journal, swap_id: int) -> Swap:
        """The swap, or the later decision that recommends the same thing again."""
        asked = swaps.find(journal.tx, swap_id)
        if asked is None or asked.stream != self.stream:
            raise NotFound(f"{self.stream} has no swap {swap_id}")
        if asked.phase is Phase.HELD:
            require_free(journal.situation())
        for swap in journal.unfinished:
            if swap.phase is Phase.APPROVAL and _change(swap) == _change(asked):
                return swap
        last_step = f" {asked.steps[-1].text}" if asked.steps else ""
        raise Conflict(f"swap {swap_id} is {asked.state}, and not awaiting approval.{last_step}")

    def _require_model(self, model: str) -> None:
        if model not in self.models:
            raise NotFound(f"the zoo has no model {model}; {suggest(model, self.models)}")


def _change(swap: Swap) -> tuple[str, str, str | None]:
    return swap.from_version, swap.to_model, swap.to_version
