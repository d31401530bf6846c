"""Swaps, and the state of a stream that they change."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from monitor.domain.decisions import Candidate

Scope = tuple[str, ...] | None
"""Some segments, sorted, or None for the whole stream."""


class SwapState(StrEnum):
    """What became of a decision."""

    KEPT = "kept"
    RECOMMENDED = "recommended"
    PENDING = "pending"
    ACTIVE = "active"
    FAILED = "failed"
    ROLLED_BACK = "rolled_back"


class Phase(StrEnum):
    """What a swap is waiting for."""

    SHADOW = "shadow"  # fresh windows, to compare the two models again
    HELD = "held"  # `unpin`
    APPROVAL = "approval"  # an operator
    APPLYING = "applying"  # the serving target
    REVERTING = "reverting"  # the serving target, to take the old model back after a failure
    PROBATION = "probation"  # the new model's first windows
    LABELS = "labels"  # the labels of those windows
    DONE = "done"


class Trigger(StrEnum):
    RULE = "rule"
    REQUEST = "request"  # an operator asked for a selection
    HOME = "home"  # the shift has passed
    OPERATOR = "operator"  # an operator named the model
    ROLLBACK = "rollback"
    WEIGHTS = "weights"  # the active model's weights were replaced
    CONFIG = "config"  # the stream's `model` was edited
    SERVING = "serving"  # what is published or served was found to differ from the database
    RETIRED = "retired"  # segments with their own model have gone


SELECTED = frozenset({Trigger.RULE, Trigger.REQUEST, Trigger.HOME})
"""Triggers of the swaps whose model the daemon chose."""

EDITS = frozenset({Trigger.WEIGHTS, Trigger.CONFIG})
"""Triggers of the swaps that follow a user's files."""


@dataclass(frozen=True)
class Evidence:
    """What a decision rested on, and what the later checks saw."""

    strategy: str | None = None
    basis: str = ""  # a digest of windows, zoo and policy: the same basis gives the same decision
    samples: int = 0
    windows: tuple[int, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    shadow: tuple[Candidate, ...] = ()
    probation: tuple[Candidate, ...] = ()
    probation_windows: tuple[int, ...] = ()
    failed_tries: int = 0  # comparisons on probation that could not be made
    blameless: bool = False  # of a rollback: the data moved on, so no model is quarantined
    by_probation: bool = False  # of a rollback: no operator asked for it
    signature: tuple[float, ...] = ()  # of a group's shift, by which later segments join it


@dataclass(frozen=True)
class Step:
    """A line in a swap's own history."""

    time: datetime
    text: str


@dataclass(frozen=True)
class Swap:
    stream: str
    time: datetime
    trigger: Trigger
    from_model: str
    from_version: str
    to_model: str  # the same as `from_model` when that was kept
    to_version: str | None  # None until the controller has loaded the model
    state: SwapState
    phase: Phase
    phase_time: datetime
    reason: str
    evidence: Evidence = Evidence()
    steps: tuple[Step, ...] = ()
    generation: int | None = None  # set before the serving target first hears of the swap
    activated_at: datetime | None = None
    alert_id: int | None = None
    undoes: int | None = None  # the swap that this one rolls back
    problem: str | None = None  # what holds it up, such as the serving target's latest error
    segments: Scope = None  # they all have `from_model`
    joins: int | None = None  # the earlier swap whose decision these segments share
    spared: Scope = None  # if its model becomes the default too: those that keep the old default
    id: int = 0  # given by the database

    @property
    def restores(self) -> bool:
        """Whether it only gives servers the assignment again."""
        is_same = (self.to_model, self.to_version) == (self.from_model, self.from_version)
        return is_same and self.trigger is Trigger.SERVING

    @property
    def group(self) -> int:
        """The swap that was compared and tried for these segments."""
        return self.joins or self.id

    def overlaps(self, segments: Scope) -> bool:
        """Whether both are the whole stream, or have a segment in common."""
        if self.segments is None or segments is None:
            return self.segments is segments
        return not set(self.segments).isdisjoint(segments)

    @property
    def is_waiting_edit(self) -> bool:
        return self.trigger in EDITS and self.phase in (Phase.HELD, Phase.APPROVAL)

    @property
    def cooldown_start(self) -> datetime:
        """A recommendation that is made again starts the cooldown again."""
        return self.activated_at or (self.phase_time if self.phase is Phase.APPROVAL else self.time)


@dataclass(frozen=True)
class ActiveModel:
    """The model that serves a segment, or the default one."""

    model: str
    version: str
    generation: int  # at which it took over; the windows that it measures carry this
    activated_at: datetime
    arrival: int | None = None  # the swap that brought it in, which a rollback undoes
    pinned: bool = False

    @property
    def weights(self) -> tuple[str, str]:
        return self.model, self.version


@dataclass(frozen=True)
class StreamState:
    """`model`, `version`, `activated_at` and `arrival` describe the default model."""

    name: str
    model: str
    version: str
    generation: int  # of the latest activation, for whichever segments
    activated_at: datetime
    created_at: datetime
    issued: int = 0  # the highest generation that any target or follower may have seen
    swapped: bool = False  # until then, the config names the model
    pinned: bool = False
    selection_requested: bool = False
    fingerprint: str | None = None  # of the default model, as last loaded
    default_generation: int = 0
    arrival: int | None = None
    requested_segments: Scope = None  # while `selection_requested`

    @property
    def default(self) -> ActiveModel:
        since = (self.default_generation, self.activated_at, self.arrival)
        return ActiveModel(self.model, self.version, *since, self.pinned)
