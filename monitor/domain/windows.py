"""Windows: samples that are scored together."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.moments import Tally
from monitor.domain.records import Position, Span
from monitor.domain.signals import Metric, Scores


@dataclass(frozen=True)
class Origin:
    """What measured a window. Samples of different origins never share one."""

    model: str
    version: str
    generation: int
    metric: Metric
    fingerprint: str  # covers the settings and the baseline too


@dataclass(frozen=True, eq=False)
class OpenWindow:
    segment: str
    origin: Origin
    first: Span
    began: datetime  # its first record's time
    time: datetime  # its last record's time
    tally: Tally
    spans: tuple[Span, ...]  # of its newest records

    @property
    def key(self) -> str:
        """Names the window before it has an id, and the same in every run."""
        position = self.first.position
        return f"{position.partition}:{position.offset}:{self.first.start}:{self.began.timestamp()}"


@dataclass(frozen=True)
class Window:
    stream: str
    segment: str
    origin: Origin
    key: str
    began: datetime
    time: datetime
    samples: int
    scores: Scores
    first: Position
    spans: tuple[Span, ...]
    tally: Tally | None = None  # kept for an undersized window, until rules merge it with others
    id: int = 0  # given by the database


class Arrival(NamedTuple):
    """A stored window, as far as it tells of traffic."""

    id: int
    segment: str
    samples: int
    time: datetime  # by its producer's clock
    stored_at: datetime | None = None
    generation: int = 0
    drift: float | None = None


@dataclass(frozen=True, eq=False)
class Carry:
    """A segment's undersized windows, added up until rules can judge them together."""

    generation: int
    fingerprint: str
    began: datetime
    window_ids: Sequence[int]
    tally: Tally


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the model said of some samples of a record, kept until their labels arrive."""

    record_id: str
    start: int
    window_key: str
    log_probs: NDArray[np.float32]
