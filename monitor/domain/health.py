"""Whether a stream is being watched, and what replicas say of their loops."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum


class HealthState(StrEnum):
    OK = "ok"
    WARNING = "warning"  # a problem that may yet pass, as those of a restart do
    FAILING = "failing"


class Obstacle(StrEnum):
    """What keeps a stream from being watched. A closed set, since it is also a metric label."""

    NO_DAEMON = "no_daemon"
    NO_CONTROLLER = "no_controller"
    STARTING = "starting"
    WORKER_FAILING = "worker_failing"
    JOB_FAILING = "job_failing"
    STALLED = "stalled"
    UNREAD = "unread"
    FALLING_BEHIND = "falling_behind"
    NOTHING_SCORED = "nothing_scored"
    NOTHING_JUDGED = "nothing_judged"
    NO_BASELINE = "no_baseline"
    NO_SIGNAL = "no_signal"
    UNDELIVERED = "undelivered"
    SWAP_NOT_SERVED = "swap_not_served"
    TARGET_DIFFERS = "target_differs"


@dataclass(frozen=True)
class HealthProblem:
    cause: Obstacle
    text: str  # holds no running count or duration, so that it changes only with the cause
    since: datetime
    has_lasted: bool = False  # whether it is more than a hiccup


@dataclass(frozen=True)
class StreamHealth:
    problems: tuple[HealthProblem, ...] = ()  # oldest first

    @property
    def is_failing(self) -> bool:
        return any(problem.has_lasted for problem in self.problems)

    @property
    def state(self) -> HealthState:
        if self.is_failing:
            return HealthState.FAILING
        return HealthState.WARNING if self.problems else HealthState.OK


class LoopKind(StrEnum):
    INPUTS = "inputs"  # a worker
    LABELS = "labels"  # a worker on a source of labels
    JOB = "job"


@dataclass(frozen=True)
class LoopReport:
    """One loop's pulse, as its replica stores it."""

    name: str
    kind: LoopKind
    stream: str | None = None  # None for a loop that serves every stream
    error: str | None = None
    failing_since: datetime | None = None
    silent_since: datetime | None = None  # set once its next beat is late
    waiting_for: str | None = None  # while it is silent
    starting: bool = False
    partitions: tuple[int, ...] = ()  # those that a worker holds
    behind_since: datetime | None = None  # while a worker's backlog does not shrink

    @property
    def works(self) -> bool:
        return not (self.starting or self.failing_since or self.silent_since)


@dataclass(frozen=True)
class ReloadReport:
    """How a replica's last reload ended."""

    request: int = 0  # how many reloads had been asked of the replica when it began
    error: str | None = None  # why it was refused
    needs_restart: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReplicaReport:
    up_since: datetime
    patience: timedelta  # how long a problem may last before its stream is failing
    loops: tuple[LoopReport, ...]  # every worker, and the jobs that do not work
    destinations: tuple[str, ...] = ()  # of the outbox, in this replica's config
    reload: ReloadReport = field(default_factory=ReloadReport)
