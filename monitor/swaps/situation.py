"""All that the swap machine knows besides the swap, and what that forbids."""

from dataclasses import dataclass, replace
from datetime import datetime

from monitor.domain.assignment import Assignment, in_words
from monitor.domain.errors import Conflict
from monitor.domain.swaps import Scope, StreamState, Swap
from monitor.swaps.events import Decided
from monitor.swaps.policy import SwapPolicy


@dataclass(frozen=True)
class Situation:
    assignment: Assignment
    policy: SwapPolicy
    now: datetime
    applying: Swap | None = None  # another swap of the stream, if one is being applied

    @property
    def stream(self) -> StreamState:
        return self.assignment.stream

    def is_pinned(self, segments: Scope) -> bool:
        return self.assignment.of_all(segments).pinned

    def require_free(self, segments: Scope = None, *, despite_pin: bool = False) -> None:
        if self.is_pinned(segments) and not despite_pin:
            raise Conflict(f"{self._pin(segments)}; unpin it first")
        if other := self.applying:
            raise Conflict(f"swap {other.id} to {other.to_model} is being applied; wait for it")

    def require_room(self, swap: Swap) -> None:
        if limit := self.lack_of_room(swap):
            raise Conflict(f"{limit}; raise swap.max_models_in_use, or choose one of them")

    def lack_of_room(self, swap: Swap) -> str | None:
        """A rollback always has room, since safety comes before memory."""
        before, most = self.assignment.models, self.policy.max_models_in_use
        if swap.undoes or swap.to_model in before or len(before) < most:
            return None
        moved = replace(swap, spared=self.assignment.to_spare(swap))
        if len(self.assignment.after(moved, self.now).models) <= len(before):
            return None
        return f"the limit of {most} models in use is reached"

    def limit_reached(self, swap: Swap, decided: Decided) -> str | None:
        policy, is_automatic = self.policy, self.policy.mode == "auto"
        if is_automatic and decided.made_today >= policy.max_per_day:
            return f"the limit of {policy.max_per_day} swaps a day is reached"
        is_counted = is_automatic and swap.segments is not None and not swap.joins
        if is_counted and decided.total_today >= policy.max_total_per_day:
            return f"the stream's limit of {policy.max_total_per_day} swaps a day is reached"
        return self.lack_of_room(swap)

    def _pin(self, segments: Scope) -> str:
        if self.stream.pinned:
            return f"{self.stream.name} is pinned to {self.stream.model}"
        first = next(name for name in segments or () if self.assignment.of(name).pinned)
        return f"segment {in_words([first])} is pinned to {self.assignment.of(first).model}"
