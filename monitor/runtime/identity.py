"""Telling which of the sources that a stream has read is the one that its config names now."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from monitor.domain.records import Position, Record, SourceId
from monitor.runtime.ports import Archive
from monitor.store import sources
from monitor.store.database import Database


def number_among(
    known: Mapping[int, SourceId], recognises: Callable[[SourceId], bool]
) -> int | None:
    return next((number for number, source in known.items() if recognises(source)), None)


def from_source(record: Record, number: int) -> Record:
    if record.position.source == number:
        return record
    return replace(record, position=replace(record.position, source=number))


class StreamArchive:
    """An archive that passes over the positions of the stream's other sources."""

    def __init__(self, database: Database, stream: str, archive: Archive) -> None:
        self._database, self._stream, self._archive = database, stream, archive

    def read(self, positions: Sequence[Position]) -> Iterator[Record]:
        if own := [position for position in positions if position.source == self._number]:
            yield from (from_source(record, own[0].source) for record in self._archive.read(own))

    def between(self, since: datetime | None, until: datetime | None) -> Iterator[Record]:
        return self._archive.between(since, until)

    def newest_time(self) -> datetime | None:
        return self._archive.newest_time()

    def recognises(self, known: SourceId) -> bool:
        return self._archive.recognises(known)

    def close(self) -> None:
        self._archive.close()

    @cached_property
    def _number(self) -> int | None:
        with self._database.read() as tx:
            known = sources.known(tx, self._stream)
        return number_among(known, self.recognises) if known else 0
