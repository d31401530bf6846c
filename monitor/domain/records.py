"""Records as a source delivers them, and as a decoder reads them."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Integers, SampleMoments, Tally

NO_SEGMENT = ""
"""The segment of a record that names none."""

_LONGEST_NAME = 200
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

OVERFLOW_SEGMENT = "(overflow)"
"""Where the segments past a stream's bound are counted together."""

ALWAYS_TAKEN = 4096
"""A record may hold this many samples, however much work a model makes of each."""

TensorLayout = Literal["NCHW", "NHWC"]

Samples = NDArray[Any] | tuple[NDArray[Any], ...]
"""One input of some samples: an array with a row for each, or an array each if sizes differ."""

TEXT_PAIR = ("text", "text_pair")
"""The names of two texts that make one sample, as a question and its context do."""

UNNAMED = ""
"""The name of an input that its record does not name."""


MASKS = {
    "attention_mask": True,
    "pixel_mask": True,
    "input_mask": True,
    "src_key_padding_mask": False,
    "key_padding_mask": False,
}
"""Inputs that mark padding, each with the value that it has at real positions.

A plain `mask` or `padding_mask` is not among them, since libraries use those both ways round.
"""


class Subfolders(StrEnum):
    """What the folders inside a reference stand for."""

    CLASSES = "classes"
    SEGMENTS = "segments"


class FileKey(NamedTuple):
    """What a file in a watched directory is known by."""

    path: str  # relative to the directory
    size: int
    mtime_ns: int


@dataclass(frozen=True)
class SourceId:
    """What a topic or a folder is known by. Only a source of its kind can read the texts."""

    place: str  # a cluster and a topic's name, or a path
    mark: str = ""  # Kafka's topic id, or digests of a folder's newest files; empty if unknown
    partitions: int = 1


@dataclass(frozen=True)
class Position:
    """Where a record sits in its source.

    A directory is partition 0, and its offsets count the files in the order they were read.
    """

    partition: int
    offset: int
    file: FileKey | None = None
    source: int = 0  # counts the sources that the stream has read

    def __str__(self) -> str:
        return self.file.path if self.file else f"partition {self.partition} offset {self.offset}"


@dataclass(frozen=True)
class Span:
    """Samples `start` up to `stop` of one record."""

    position: Position
    start: int
    stop: int


@dataclass(frozen=True)
class Cursor:
    """How far a partition has been read and stored."""

    offset: int | None = None  # the next one to read; None before the first
    files: frozenset[FileKey] = frozenset()  # a directory's ledger


@dataclass(frozen=True)
class Record:
    """One Kafka message or file, not yet decoded."""

    position: Position
    time: datetime  # Kafka's timestamp or the file's mtime, capped at arrival
    value: bytes
    key: bytes | None = None
    headers: Mapping[str, bytes] = field(default_factory=dict)
    settled: bool = True  # False for a file that may still be being written
    fault: tuple[Cause, str] | None = None  # set when the source would not or could not read it


@dataclass(frozen=True)
class Gap:
    """Records among offsets `start` up to `stop` that were never scored."""

    partition: int
    start: int
    stop: int
    sampled_out: int = 0  # how many sampling passed over; 0 when the source dropped them all


@dataclass(frozen=True)
class Fetched:
    """What one poll of a source brought. Apply `revoked`, then `assigned`, then the rest."""

    records: Sequence[Record] = ()
    revoked: frozenset[int] = frozenset()
    assigned: frozenset[int] = frozenset()  # silent until the caller seeks them
    started: Mapping[int, Cursor] = field(default_factory=dict)  # where the source chose to begin
    gaps: Sequence[Gap] = ()
    forgotten: Sequence[FileKey] = ()  # ledger entries whose files are gone
    lag: Mapping[int, int] = field(default_factory=dict)  # unread records, where freshly known
    drained: bool = False  # every partition owned is past the end seen at start
    source: SourceId | None = None  # with every assignment, and whenever its mark changes


class SampleId(NamedTuple):
    """What a sample's delayed label will be known by."""

    id: str
    place: int  # among the samples of that id


@dataclass(frozen=True)
class Probed:
    """What a serving process gathered during its own forward passes.

    Each part after the tally has a row for each of its samples, or is None.
    """

    version: str
    tally: Tally
    watched: SampleMoments | None = None  # of the channels that the per-sample tests read
    scores: Floats | None = None  # (samples, classes), as the network returned them
    ids: Sequence[SampleId | None] | None = None


@dataclass
class BadRows:
    """The rows of a record that were left out, while its others counted."""

    count: int = 0
    first: BadRecord | None = None

    def add(self, error: BadRecord, count: int = 1) -> None:
        self.count, self.first = self.count + count, self.first or error

    def __str__(self) -> str:
        if self.count == 1:
            return f"1 row was left out: {self.first}"
        return f"{self.count:,} rows were left out, the first of them: {self.first}"


@dataclass(frozen=True, eq=False)
class Placement:
    """Each sample's segment and id, where a record's samples differ in them or some are missing."""

    segments: NDArray[np.object_]
    ids: NDArray[np.object_]
    places: Integers  # where each stands among the rows of its id, which labels follow
    rows: int | None = None  # of a table, with those that were left out

    def __getitem__(self, rows: slice | Integers) -> "Placement":
        return Placement(self.segments[rows], self.ids[rows], self.places[rows], self.rows)


@dataclass(frozen=True, eq=False)
class Batch:
    """A decoded record.

    `inputs` holds the samples or, for a network of several inputs, equally many under each name.
    Images are `uint8`, grey or RGB, channels first. Text is what `as_text` returns. In a `probed`
    batch the inputs, if any, are a sample for selection and are already counted in the moments.
    """

    inputs: Samples | dict[str, Samples]
    labels: Integers | None = None
    layout: TensorLayout | None = None  # None leaves it to the manifest
    segment: str = NO_SEGMENT
    id: str | None = None
    repeat_key: str | None = None  # equal in two records that log the same request
    probed: Probed | None = None
    file: Path | None = None  # where a command read it, for messages
    shares: Mapping[str, Floats] = field(default_factory=dict)  # a signal's value for each sample
    placement: Placement | None = None  # overrides `segment` and `id`
    bad_rows: BadRows | None = None
    picked: NDArray[np.bool_] | None = None  # which were given a label for being hard

    def __len__(self) -> int:
        return len(next(iter(self.named.values())))

    @property
    def named(self) -> dict[str, Samples]:
        """Each input by its name, which may be `UNNAMED`."""
        return self.inputs if isinstance(self.inputs, dict) else {UNNAMED: self.inputs}

    @property
    def arrays(self) -> list[NDArray[Any]]:
        """Every array that it holds."""
        inputs = self.named.values()
        return [x for each in inputs for x in (each if isinstance(each, tuple) else (each,))]

    @property
    def segments(self) -> list[str]:
        """Those of its samples, each once."""
        return list(dict.fromkeys(self.placement.segments)) if self.placement else [self.segment]

    @property
    def nbytes(self) -> int:
        """A character of text counts as one."""
        return sum(x.nbytes + (sum(map(len, x.flat)) if is_text(x) else 0) for x in self.arrays)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except BadRecord as error:
            raise BadRecord(error.cause, f"{self.file}: {error}") if self.file else error from None

    def __getitem__(self, rows: slice | Integers) -> "Batch":
        named = {name: _take(samples, rows) for name, samples in self.named.items()}
        inputs = named if isinstance(self.inputs, dict) else named[UNNAMED]
        labels = None if self.labels is None else self.labels[rows]
        shares = {name: values[rows] for name, values in self.shares.items()}
        placement = self.placement and self.placement[rows]
        picked = None if self.picked is None else self.picked[rows]
        return replace(
            self, inputs=inputs, labels=labels, shares=shares, placement=placement, picked=picked
        )

    def sorted_by_segment(self) -> "Batch":
        """Each segment's samples side by side. A `Span` counts samples in this order."""
        if self.placement is None:
            return self
        ranks: dict[str, int] = {}
        keys = [ranks.setdefault(name, len(ranks)) for name in self.placement.segments]
        return self[np.argsort(keys, kind="stable")] if len(ranks) > 1 else self

    def runs(self) -> Iterator["Batch"]:
        """The samples in order, cut wherever the segment changes."""
        if self.placement is None:
            yield self
            return
        start = 0
        for segment, run in groupby(self.placement.segments):
            stop = start + sum(1 for _ in run)
            yield replace(self[start:stop], segment=segment)
            start = stop


def as_text(strings: Sequence[Any]) -> NDArray[np.object_]:
    """Text samples, a string each. NumPy's own strings would all take the room of the longest."""
    return np.array(strings, dtype=object)


def is_text(samples: Samples) -> bool:
    return isinstance(samples, np.ndarray) and samples.dtype == object


def _take(samples: Samples, rows: slice | Integers) -> Samples:
    if isinstance(rows, slice):
        return samples[rows]
    return tuple(samples[row] for row in rows) if isinstance(samples, tuple) else samples[rows]


@dataclass(frozen=True)
class Rejection:
    """A record that could not be scored, or some of its rows."""

    position: Position
    time: datetime
    cause: Cause
    detail: str
    rows: int = 0  # how many were left out of a record whose others counted; 0 if none counted


def labels_of(stream: str) -> str:
    """The name under which the positions and rejections of a stream's label source are stored."""
    return f"{stream}:labels"


def as_name(value: object) -> str | None:
    """Bounded text without control characters. Long names that differ stay different."""
    if value is None:
        return None
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = text.strip("\0 \t\r\n")
    name = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text[: _LONGEST_NAME + 1])
    if len(name) > _LONGEST_NAME:
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
        name = f"{name[: _LONGEST_NAME - 13]}…{digest}"
    return name or None
