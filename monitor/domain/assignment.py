"""Which model serves which segment: one default, and exceptions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from monitor.domain.records import OVERFLOW_SEGMENT
from monitor.domain.swaps import SELECTED, ActiveModel, Scope, StreamState, Swap, Trigger

_NAMED = 3


@dataclass(frozen=True)
class Assignment:
    stream: StreamState
    # Segments that a swap or a pin has singled out. One that is back on the default model stays
    # here, so that its generation never falls.
    own: Mapping[str, ActiveModel] = field(default_factory=dict)
    known: frozenset[str] = frozenset()  # every segment of the stream

    @cached_property
    def default(self) -> ActiveModel:
        return self.stream.default

    def of(self, segment: str | None) -> ActiveModel:
        """The default for None. A pin on the stream holds every segment."""
        own = self.default if segment is None else self.own.get(segment, self.default)
        return replace(own, pinned=True) if self.stream.pinned and not own.pinned else own

    def of_all(self, segments: Scope) -> ActiveModel:
        """For segments that share a model: since when all have had it, and if any is pinned."""
        each = [self.of(segment) for segment in segments or [None]]
        latest = max(each, key=lambda active: active.generation)
        return replace(latest, pinned=any(active.pinned for active in each))

    def is_current(self, segment: str, generation: int) -> bool:
        """Whether a window of this generation is of the model that serves the segment now."""
        return self.own.get(segment, self.default).generation == generation

    @cached_property
    def exceptions(self) -> dict[tuple[str, str], tuple[str, ...]]:
        """The segments of each model and version but the default one."""
        found = defaultdict(list)
        for segment, own in sorted(self.own.items()):
            if own.weights != self.default.weights:
                found[own.weights].append(segment)
        return {weights: tuple(segments) for weights, segments in found.items()}

    @property
    def segment_models(self) -> dict[str, str]:
        pairs = ((segment, own.model) for segment, own in sorted(self.own.items()))
        return {segment: model for segment, model in pairs if model != self.default.model}

    @property
    def models(self) -> set[str]:
        return {self.default.model, *(model for model, _ in self.exceptions)}

    @property
    def changed_at(self) -> datetime:
        return max(active.activated_at for active in (self.default, *self.own.values()))

    def serves(self, swap: int) -> bool:
        """Whether that swap's model still serves anywhere because of it."""
        return any(active.arrival == swap for active in (self.default, *self.own.values()))

    def served_by(self, swap: Swap) -> Scope:
        """Where its model still serves because of it, with the segments that joined later."""
        if swap.segments is None and self.default.arrival == swap.id:
            return None
        every = self.known | self.own.keys()
        return tuple(sorted(name for name in every if self.of(name).arrival == swap.group))

    def members(self, segments: Scope) -> frozenset[str] | None:
        """Those whose inputs speak for a scope. None for all: no segment has its own model."""
        if segments is not None:
            return frozenset(segments)
        apart = [name for names in self.exceptions.values() for name in names]
        return self.known.difference(apart) if apart else None

    def to_spare(self, swap: Swap) -> Scope:
        """If most segments would have the swap's model, those that must keep the old default."""
        if swap.segments is None or swap.trigger not in {*SELECTED, Trigger.ROLLBACK}:
            return None
        staying = self.known.difference(swap.segments)
        others = [name for name in staying if self.of(name).model != swap.to_model]
        is_new = swap.to_model != self.default.model
        # Servers know the overflow's segments by other names, so they could not spare them.
        if not is_new or 2 * len(others) >= len(self.known) or OVERFLOW_SEGMENT in staying:
            return None
        return tuple(sorted(staying - self.own.keys()))

    def after(self, swap: Swap, now: datetime) -> "Assignment":
        """Once the swap is active. Segments that it does not move keep their generation."""
        new = ActiveModel(
            swap.to_model, swap.to_version or "", swap.generation or 0, now, swap.group
        )
        stream, own = replace(self.stream, generation=new.generation), dict(self.own)
        is_new_default = new.weights != self.default.weights
        if swap.segments is not None:
            own |= dict.fromkeys(swap.spared or (), self.default)
            is_new_default = swap.spared is not None
        for name in self._moved(swap):
            if swap.segments is None and is_new_default:
                del own[name]
            else:
                own[name] = replace(new, pinned=name in self.own and self.own[name].pinned)
        if is_new_default:
            stream = replace(
                stream,
                model=new.model,
                version=new.version,
                default_generation=new.generation,
                activated_at=now,
                arrival=new.arrival,
                fingerprint=None,
            )
        return Assignment(stream, own, self.known)

    def _moved(self, swap: Swap) -> Iterable[str]:
        """An operator who names no segment means all. Other swaps leave exceptions as they are."""
        if swap.segments is not None or swap.restores:
            return swap.segments or ()
        free = {name: own.weights for name, own in self.own.items() if not own.pinned}
        if swap.trigger is not Trigger.OPERATOR:
            return [name for name, weights in free.items() if weights == self.default.weights]
        to = (swap.to_model, swap.to_version)
        return [name for name in free if to != self.default.weights or free[name] != to]


def in_words(segments: Sequence[str]) -> str:
    """
    >>> in_words(["door"]), in_words(["", "till"]), in_words(list("abcde"))
    ('door', '(none) and till', 'a, b, c and 2 more')
    """
    names = [segment or "(none)" for segment in segments[: _NAMED + 1]]
    if len(segments) > len(names):
        names[-1] = f"{len(segments) - _NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
