"""Which decoded records count, and under which segment."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import structlog

from monitor.domain.records import NO_SEGMENT, OVERFLOW_SEGMENT
from monitor.store import partitions, streams
from monitor.store.database import Database
from monitor.worker.decoding import Decoded

_REFRESH = timedelta(minutes=1)

log = structlog.get_logger()


class Segments:
    """Keeps a stream to `limit` segments, across replicas. The rest share one."""

    def __init__(self, database: Database, stream: str, limit: int) -> None:
        self._database, self._stream, self._limit = database, stream, limit
        self._known: set[str] = set()
        self._read_at: datetime | None = None

    def bounded(self, group: Collection[Decoded], now: datetime) -> list[Decoded]:
        named = [name for each in group if each.batch is not None for name in each.batch.segments]
        named = [segment for segment in dict.fromkeys(named) if segment != NO_SEGMENT]
        is_fresh = self._read_at is not None and now - self._read_at < _REFRESH
        may_grow = len(self._known) < self._limit and not self._known.issuperset(named)
        if named and (not is_fresh or (may_grow and not self._add_if_room(named, now))):
            self._register(named, now)
        return [self._bounded(decoded) for decoded in group]

    def _bounded(self, decoded: Decoded) -> Decoded:
        batch = decoded.batch
        if batch is None or all(self._admitted(name) == name for name in batch.segments):
            return decoded
        if placement := batch.placement:
            names = np.array([self._admitted(name) for name in placement.segments], object)
            placement = replace(placement, segments=names)
        batch = replace(batch, segment=self._admitted(batch.segment), placement=placement)
        return replace(decoded, batch=batch)

    def _admitted(self, segment: str) -> str:
        return segment if segment == NO_SEGMENT or segment in self._known else OVERFLOW_SEGMENT

    def _add_if_room(self, segments: Iterable[str], now: datetime) -> bool:
        """Admit them all without reading every known name, unless the limit is near."""
        new = [name for name in segments if name not in self._known]
        with self._database.write() as tx:
            streams.lock(tx, self._stream)
            if streams.count_segments(tx, self._stream) + len(new) >= self._limit:
                return False
            streams.touch_segments(tx, self._stream, new, now)
        self._known.update(new)
        return True

    def _register(self, segments: Iterable[str], now: datetime) -> None:
        with self._database.write() as tx:
            streams.lock(tx, self._stream)
            known = streams.known_segments(tx, self._stream) - {OVERFLOW_SEGMENT}
            new, room = [name for name in segments if name not in known], self._limit - len(known)
            admitted = new[: max(room, 0)]
            streams.touch_segments(tx, self._stream, admitted, now)
        if admitted != new:
            log.warning("too many segments; raise max_segments", stream=self._stream, left=new[-1])
        self._known, self._read_at = known.union(admitted), now


def request_digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]


def counted_requests(database: Database, stream: str, group: Collection[Decoded]) -> set[str]:
    """Those of the group's requests that the database has already counted."""
    if not (digests := set(_digests(group))):
        return set()
    with database.read() as tx:
        return partitions.seen_requests(tx, stream, digests)


def _digests(group: Iterable[Decoded]) -> Iterator[str]:
    for decoded in group:
        if decoded.batch is not None and decoded.batch.repeat_key:
            yield request_digest(decoded.batch.repeat_key)
