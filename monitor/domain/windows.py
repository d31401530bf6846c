"""Windows: samples that are scored together."""

import re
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
    signature: bytes | None = None  # only with `swap.per_segment`; see `drift/signatures.py`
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
    signature: bytes | None = None
    model: str = ""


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


FAIR, PICKED = "sample", "picked"
"""How a sample's id begins: whether it was drawn fairly, or chosen for being hard."""

_SAMPLE_ID = re.compile(rf"({FAIR}|{PICKED}):([0-9]{{1,18}}):([0-9]{{1,18}}):([0-9]{{1,9}})")


class SampleAddress(NamedTuple):
    """One sample of a stored window. Its id takes a label, whether or not its record has an id."""

    window: int
    offset: int  # of its record
    row: int  # as a `Span` counts

    def id(self, fair: bool = True) -> str:
        return f"{FAIR if fair else PICKED}:{self.window}:{self.offset}:{self.row}"

    @classmethod
    def of(cls, id: str) -> "SampleAddress | None":
        """None for the id of a record.

        >>> SampleAddress.of("sample:12:340:5"), SampleAddress.of("frame-17")
        (SampleAddress(window=12, offset=340, row=5), None)
        """
        match = _SAMPLE_ID.fullmatch(id)
        return cls(int(match[2]), int(match[3]), int(match[4])) if match else None


class SampleLabel(NamedTuple):
    label: int
    is_fair: bool  # only the labels of a fair sample say how accurate a model is
