"""Reading single samples of stored windows again. One at a time, since a frame may be huge."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch, Position
from monitor.domain.windows import SampleAddress, Window
from monitor.runtime.stream import Stream
from monitor.store import windows
from monitor.store.charts import stretches
from monitor.store.charts.stretches import Stretch
from monitor.store.database import Database
from monitor.telemetry.pulse import beat

_WINDOWS_AT_ONCE = 16
_MOST_WINDOWS = 2048


@dataclass(frozen=True)
class Whereabouts:
    """Where and when a sample came, and what served it."""

    address: SampleAddress
    record: str
    time: datetime
    segment: str
    model: str
    version: str


@dataclass(frozen=True)
class Sample:
    where: Whereabouts
    batch: Batch  # of this one sample


def draw(database: Database, stream: Stream, stretch: Stretch, count: int) -> Iterator[Sample]:
    """A fair sample of what the source still has of the stretch: the same one at each call."""
    with database.read() as tx:
        ids = stretches.scattered(tx, stretch, _MOST_WINDOWS)
    step, found, rate = max(_WINDOWS_AT_ONCE, count // 16), 0, 0.0
    for start in range(0, len(ids), step):
        with database.read() as tx:
            some = windows.by_id(tx, ids[start : start + step])
        rate = rate or count / max(sum(map(_held, some)), 1)
        for sample in _read(stream, {w.id: (w, _drawn(w, rate)) for w in some}, rate):
            found += 1
            yield sample
        if found >= 0.75 * count:
            return


def draw_from(stream: Stream, window: Window, count: int) -> Iterator[Sample]:
    rate = count / max(_held(window), 1)
    return _read(stream, {window.id: (window, _drawn(window, rate))}, rate)


def fetch(
    database: Database, stream: Stream, addresses: Iterable[SampleAddress]
) -> Iterator[Sample]:
    """Those that the source still has, in the source's order."""
    by_window = defaultdict(set)
    for address in addresses:
        by_window[address.window].add(address)
    ids = sorted(by_window)
    for start in range(0, len(ids), _WINDOWS_AT_ONCE):
        with database.read() as tx:
            some = windows.by_id(tx, ids[start : start + _WINDOWS_AT_ONCE])
        own = (window for window in some if window.stream == stream.name)
        yield from _read(stream, {window.id: (window, by_window[window.id]) for window in own})


def _held(window: Window) -> int:
    return sum(span.stop - span.start for span in window.spans)


def _drawn(window: Window, rate: float) -> set[SampleAddress]:
    """Each sample has the chance `rate`."""
    rng, held = np.random.default_rng(window.id), _held(window)
    chosen = rng.choice(held, min(held, math.floor(rate * held + rng.random())), replace=False)
    stops = np.cumsum([span.stop - span.start for span in window.spans])
    places = np.searchsorted(stops, chosen, side="right")
    return {
        SampleAddress(window.id, span.position.offset, int(span.stop - (stops[place] - index)))
        for place, index in zip(places, chosen, strict=True)
        for span in [window.spans[place]]
    }


def _read(
    stream: Stream, wanted: dict[int, tuple[Window, set[SampleAddress]]], rate: float = 0.0
) -> Iterator[Sample]:
    """A probe forwards only a few of a record's samples, so a `rate` draws among those anew."""
    users: dict[Position, dict[int, Window]] = defaultdict(dict)
    rows: dict[tuple[int, int], list[int]] = defaultdict(list)
    for window, addresses in wanted.values():
        for address in sorted(addresses):
            rows[window.id, address.offset].append(address.row)
        for span in window.spans:
            if (window.id, span.position.offset) in rows:
                users[span.position][window.id] = window
    with closing(stream.open_archive()) as archive:
        for record in archive.read(list(users)):
            beat()
            batch = None
            with suppress(BadRecord):  # such as an object that has expired since
                batch = stream.decoder.decode(record)
            if batch is None:
                continue
            ordered, offset = batch.sorted_by_segment(), record.position.offset
            for window in users[record.position].values():
                own = rows[window.id, offset]
                for row in range(len(own)) if batch.probed and rate else own:
                    if row < len(ordered):
                        address, origin = SampleAddress(window.id, offset, row), window.origin
                        place = str(record.position), record.time, window.segment
                        where = Whereabouts(address, *place, origin.model, origin.version)
                        yield Sample(where, _single(ordered, row, window.segment))


def _single(batch: Batch, row: int, segment: str) -> Batch:
    """A copy, or the slice would keep its whole record in memory."""
    return deepcopy(replace(batch[row : row + 1], probed=None, placement=None, segment=segment))


def in_chunks(samples: Iterable[Sample], max_bytes: int = 64 << 20) -> Iterator[Sequence[Sample]]:
    chunk: list[Sample] = []
    size = 0
    for sample in samples:
        chunk.append(sample)
        if (size := size + sample.batch.nbytes) >= max_bytes:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
