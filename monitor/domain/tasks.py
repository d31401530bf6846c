"""Tasks: work with models that the controller asks for, and that any replica may do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from monitor.domain.decisions import Decision
from monitor.domain.swaps import ActiveModel, Evidence, Swap


class Purpose(StrEnum):
    SELECTION = "selection"
    SHADOW = "shadow"
    PROBATION = "probation"
    REVIEW = "review"  # of a recommendation that no alert stands behind
    ESTIMATE = "estimate"


COMPARISONS = frozenset(Purpose) - {Purpose.ESTIMATE}


@dataclass(frozen=True)
class TrafficSample:
    """Windows that stand for a share of the traffic."""

    share: float
    windows: Mapping[int, int]  # by id, how many of its last samples to read


@dataclass(frozen=True)
class Question:
    active: ActiveModel
    samples: tuple[TrafficSample, ...] = ()
    quarantined: Mapping[str, datetime] = field(default_factory=dict)
    rival: str | None = None  # the only model to compare it with
    homeward: bool = False  # whether the question is if the stream's own `model` fits again
    room: tuple[str, ...] | None = None  # the models in use, if no further one may be

    @property
    def windows(self) -> tuple[int, ...]:
        return tuple(sorted(window for sample in self.samples for window in sample.windows))


@dataclass(frozen=True)
class TaskResult:
    """A comparison has a decision, and an estimate has signals."""

    decision: Decision | None = None
    evidence: Evidence = field(default_factory=Evidence)
    signals: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    stream: str
    purpose: Purpose
    question: Question
    settings: str  # a digest: a replica with other settings would answer another question
    urgent: bool = False  # whether it is for segments that fire
    subject: int = 0  # the swap on trial, or the window to estimate
    draft: Swap | None = None  # the swap as far as it is known beforehand
    result: TaskResult | None = None
    id: int = 0  # given by the database

    @property
    def lease(self) -> str:
        """Whoever holds the lease of this name does the work."""
        return f"task {self.id}"
