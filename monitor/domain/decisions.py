"""What selection concludes, and what a swap publishes."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


@dataclass(frozen=True)
class Candidate:
    """How one zoo model did on the inputs of a selection."""

    name: str
    version: str | None = None  # None if it did not load
    drift: float | None = None
    accuracy: float | None = None  # on its own validation data
    adjusted_drift: float | None = None
    p_value: float | None = None
    estimated_accuracy: float | None = None  # on these inputs
    excluded: str | None = None  # why it could not be chosen


class Outcome(StrEnum):
    SWAP = "swap"  # another model fits clearly better
    STAY = "stay"  # the active model is good enough, or nothing beats it by enough
    NO_FIT = "no_fit"  # the active model is harmed and no candidate helps: retrain
    UNKNOWN = "unknown"  # the inputs or the scores were not to be had


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    choice: str  # the active model, unless the outcome is SWAP
    reason: str
    candidates: tuple[Candidate, ...] = ()  # the active model included; lowest drift first
    strategy: str | None = None

    def candidate(self, name: str) -> Candidate | None:
        return next((each for each in self.candidates if each.name == name), None)


@dataclass(frozen=True)
class SegmentRoute:
    """A model that serves some segments in place of the default one."""

    model: str
    version: str
    weights: str | None
    segments: tuple[str, ...]
    parent: str | None = None


@dataclass(frozen=True)
class Activation:
    """The published swap: the whole assignment after it. `model` is the default."""

    stream: str
    generation: int
    model: str
    version: str
    weights: str | None
    time: datetime
    parent: str | None = None  # the manifest's model that it was derived from, if it was
    exceptions: tuple[SegmentRoute, ...] = ()
    segments: tuple[str, ...] | None = None  # those that this swap moved; None if not only some
