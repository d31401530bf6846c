"""What operators can do. Each action is audited, and the controller carries it out."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from monitor.config.loading import suggest
from monitor.controller.operator import Operator
from monitor.controller.swapping import journal
from monitor.domain.errors import Conflict, NotFound
from monitor.domain.swaps import Phase, StreamState, Swap, SwapState, Trigger
from monitor.store import streams, swaps
from monitor.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class Actions(Operator):
    """Methods raise `NotFound` or `Conflict`, and then change nothing."""

    models: Collection[str]

    def select_now(self) -> None:
        """Score the zoo on the newest windows, whether or not a rule fires."""
        with self._audited("select") as (tx, state):
            if self.settings.swap.mode == "off":
                raise Conflict(f"swap.mode is off for {self.stream}; `rank` scores the zoo anyway")
            self._require_free(tx, state)
            streams.update(tx, self.stream, selection_requested=True)

    def approve(self, swap_id: int) -> Swap:
        with self._audited("approve", swap=swap_id) as (tx, state):
            swap = self._awaiting(tx, swap_id)
            self._require_free(tx, state)
            why = f"Approved by {self.actor}."
            return journal.move(
                tx, swap, Phase.APPLYING, why, self.clock(), state=SwapState.PENDING
            )

    def swap(self, model: str) -> Swap:
        with self._audited("swap", model=model) as (tx, state):
            self._require_free(tx, state)
            if model == state.model:
                raise Conflict(f"{model} is already active")
            return self._begin_swap(tx, state, model)

    def roll_back(self) -> Swap:
        """Go back to the model before the last swap, and quarantine the active one."""
        with self._audited("rollback") as (tx, state):
            self._require_free(tx, state)
            last = swaps.that_activated(tx, self.stream, state.generation)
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
            return journal.begin(tx, journal.rollback_of(last, state, reason, self.clock()))

    def pin(self, model: str | None = None) -> Swap | None:
        """Allow no further swaps, after one to `model` if that is not the active model."""
        with self._audited("pin", model=model) as (tx, state):
            self._require_idle(tx)
            streams.update(tx, self.stream, pinned=True, selection_requested=False)
            for swap in swaps.unfinished(tx, self.stream):
                if swap.phase in journal.WAITING:
                    journal.withdraw(tx, swap, f"{self.actor} pinned the model.", self.clock())
            return None if model in (None, state.model) else self._begin_swap(tx, state, str(model))

    def unpin(self) -> None:
        with self._audited("unpin") as (tx, _):
            streams.update(tx, self.stream, pinned=False)

    @contextmanager
    def _audited(self, action: str, **arguments: Any) -> Iterator[tuple[Transaction, StreamState]]:
        with self.audited(action, **arguments) as tx:
            yield tx, streams.get(tx, self.stream)

    def _begin_swap(self, tx: Transaction, state: StreamState, model: str) -> Swap:
        self._require_model(model)
        reason = f"{self.actor} chose {model}"
        return journal.begin(
            tx, journal.draft(state, Trigger.OPERATOR, model, reason, self.clock())
        )

    def _awaiting(self, tx: Transaction, swap_id: int) -> Swap:
        """The swap, or the later decision that recommends the same thing again."""
        asked = swaps.find(tx, swap_id)
        if asked is None or asked.stream != self.stream:
            raise NotFound(f"{self.stream} has no swap {swap_id}")
        for swap in swaps.unfinished(tx, self.stream):
            same = (swap.from_version, swap.to_version) == (asked.from_version, asked.to_version)
            if swap.phase is Phase.APPROVAL and same:
                return swap
        last_step = f" {asked.steps[-1].text}" if asked.steps else ""
        raise Conflict(f"swap {swap_id} is {asked.state}, and not awaiting approval.{last_step}")

    def _require_model(self, model: str) -> None:
        if model not in self.models:
            raise NotFound(f"the zoo has no model {model}; {suggest(model, self.models)}")

    def _require_free(self, tx: Transaction, state: StreamState) -> None:
        if state.pinned:
            raise Conflict(f"{self.stream} is pinned to {state.model}; unpin it first")
        self._require_idle(tx)

    def _require_idle(self, tx: Transaction) -> None:
        if swap := journal.applying(tx, self.stream):
            raise Conflict(f"swap {swap.id} to {swap.to_model} is being applied; wait for it")
