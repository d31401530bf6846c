"""A watched directory as a source: partition 0, whose position is a ledger of files."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path

import structlog

from monitor.config.stream.sources import DirectorySourceSettings
from monitor.domain.records import Cursor, Fetched, FileKey, Position, Record, SourceId
from monitor.sources.directory.deadline import each_in_time, in_time
from monitor.sources.directory.folder import Listing, list_files, read_file, reading_order, time_of
from monitor.sources.directory.identity import MARKED_FILES, identify, is_folder
from monitor.sources.portion import Portion
from monitor.sources.quiet import Quiet

PARTITION = 0
POLL_BYTES = 8 << 20
POLL_RECORDS = 256
SCAN_EVERY_S = 0.2
# A large directory is scanned less often: 4% of a core goes to finding new files, and 1% to
# finding those that were overwritten.
REST_PER_SCAN = 25
REST_PER_FULL_SCAN = 100

log = structlog.get_logger()


class DirectorySource:
    def __init__(
        self, settings: DirectorySourceSettings, max_size: int, owns: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._max_size = max_size
        self._owns = owns
        self._assigned = False
        self._cursor: Cursor | None = None  # sought, and not yet applied
        self._reader: _Reader | None = None
        self._at_start: frozenset[str] | None = None

    def poll(self, timeout: float) -> Fetched:
        if self._owns() != self._assigned:
            self._assigned = not self._assigned
            self._cursor = self._reader = None
            changed = frozenset({PARTITION})
            if not self._assigned:
                return Fetched(revoked=changed)
            return Fetched(assigned=changed, source=identify(self._settings.path))
        if self._cursor is not None:
            return self._begin(self._cursor)
        if self._reader is None:
            time.sleep(timeout)
            return Fetched()
        return self._reader.poll(timeout)

    def recognises(self, known: SourceId) -> bool:
        return is_folder(self._settings.path, known)

    def seek(self, partition: int, cursor: Cursor) -> None:
        self._cursor = cursor

    def postpone(self, record: Record) -> None:
        if self._reader and record.position.file:
            self._reader.postpone(record.position.file)

    def commit(self, offsets: Mapping[int, int]) -> None:
        """A directory has no lag tools to tell."""

    def close(self) -> None:
        self._cursor = self._reader = None

    def _begin(self, cursor: Cursor) -> Fetched:
        started = {}
        if cursor.offset is None and self._settings.start == "latest":
            cursor = Cursor(0, frozenset(list_files(self._settings.path).files))
            started[PARTITION] = cursor
        self._reader = _Reader(self._settings, self._max_size, cursor, self._at_start)
        self._at_start, self._cursor = self._reader.at_start, None
        # Nothing follows a new start until it has been stored.
        return Fetched(started=started) if started else self._reader.poll(0)


class _Reader:
    """The files still to deliver after one seek."""

    def __init__(
        self,
        settings: DirectorySourceSettings,
        max_size: int,
        cursor: Cursor,
        at_start: frozenset[str] | None,
    ) -> None:
        self._root, self._settle_s = settings.path, settings.settle.total_seconds()
        self._max_size = max_size
        self._offset = cursor.offset or 0
        self._delivered = set(cursor.files)
        self._queue: deque[FileKey] = deque()
        self._first_seen: dict[FileKey, float] = {}  # of every file not yet delivered
        self._postponed: set[FileKey] = set()
        self._forgotten: list[FileKey] = []
        self._unreadable: set[str] = set()
        self._next_scan = self._next_full_scan = 0.0
        self._awaited: set[str] = set()
        self._patient_until = time.monotonic() + 2 * self._settle_s
        self._found_files = False  # at the last scan
        self._quiet, self._portion = Quiet(), Portion(POLL_RECORDS)
        self._scan()
        newest = heapq.nlargest(MARKED_FILES, self._delivered, key=reading_order)
        self._marked = deque(reversed(newest), MARKED_FILES)
        self._reported_marks: list[FileKey] = []
        paths = frozenset(key.path for key in self._queue)
        self.at_start: frozenset[str] = paths if at_start is None else at_start
        self._awaited = set(paths & self.at_start)

    def poll(self, timeout: float) -> Fetched:
        self._portion.note_done()
        if not self._queue and not self._forgotten:
            rest = max(self._next_scan - time.monotonic(), 0)
            time.sleep(min(self._quiet.stretch(timeout), rest))
        if time.monotonic() >= self._next_scan:
            self._scan()
        source = self._identify_anew()
        records = self._take()
        self._portion.hand_over(len(records))
        # While files keep coming, only a scan can tell that none is waiting.
        knows_lag = records or self._queue or not self._found_files
        forgotten, self._forgotten = self._forgotten, []
        # The caller may yet postpone an unsettled file.
        doubtful = any(not r.settled and self._waits_for(str(r.position)) for r in records)
        return Fetched(
            records,
            forgotten=forgotten,
            lag={PARTITION: len(self._queue)} if knows_lag else {},
            drained=not self._awaited and not doubtful,
            source=source,
        )

    def postpone(self, key: FileKey) -> None:
        self._delivered.discard(key)
        self._postponed.add(key)
        self._first_seen.setdefault(key, time.monotonic())
        if self._waits_for(key.path):
            self._awaited.add(key.path)

    def _waits_for(self, path: str) -> bool:
        """A file that is written on and on, such as a log, must not keep a run from ending."""
        return path in self.at_start and time.monotonic() < self._patient_until

    def _take(self) -> list[Record]:
        """State changes only after the last read, so that an outage midway loses nothing."""
        if not self._queue:
            return []
        due = {key: self._is_settled(key) for key in islice(self._queue, self._portion.size)}
        taken = each_in_time(self._root, self._read(due, self._offset))
        records = [record for record in taken if record]
        for _ in taken:
            self._queue.popleft()
        for file in filter(None, (record.position.file for record in records)):
            self._delivered.add(file)
            self._postponed.discard(file)
            self._awaited.discard(file.path)
        self._offset += len(records)
        return records

    def _read(self, due: Mapping[FileKey, bool], offset: int) -> Iterator[Record | None]:
        """Yield None for a file that has changed. `due` says which have settled."""
        size = 0
        for key, settled in due.items():
            if size >= POLL_BYTES:
                return
            if record := read_file(self._root, key, offset, self._max_size):
                offset, size = offset + 1, size + len(record.value)
            yield record and replace(record, settled=settled)

    def _identify_anew(self) -> SourceId | None:
        """Mark the folder with its newest files, those about to be read included."""
        due = islice(self._queue, POLL_RECORDS)
        self._marked.extend([key for key in due if key not in self._marked])
        if list(self._marked) == self._reported_marks:
            return None
        source = identify(self._root, self._marked)
        self._reported_marks = list(self._marked)
        return source if source.mark else None

    def _is_settled(self, key: FileKey) -> bool:
        """A writer's clock may run ahead, so being seen unchanged for long enough counts too."""
        age = time.time() - key.mtime_ns / 1e9
        return max(age, time.monotonic() - self._first_seen[key]) >= self._settle_s

    def _scan(self) -> None:
        began = time.monotonic()
        full = began >= self._next_full_scan
        listing = list_files(self._root, unchanged=() if full else self._delivered)
        self._forget(listing)
        unread = listing.files - self._delivered
        self._first_seen = {key: self._first_seen.get(key, began) for key in unread}
        self._postponed &= unread
        self._awaited &= {key.path for key in unread}
        due = (key for key in unread if key not in self._postponed or self._is_settled(key))
        self._queue = deque(sorted(due, key=reading_order))
        self._found_files = bool(self._queue)
        if unread:
            self._quiet.interrupt()
        for path in listing.unreadable.keys() - self._unreadable:
            log.warning("cannot read", path=f"{self._root}/{path}", why=listing.unreadable[path])
        self._unreadable = set(listing.unreadable)
        now = time.monotonic()
        self._next_scan = now + self._quiet.stretch(SCAN_EVERY_S)
        if full:
            self._next_full_scan = now + REST_PER_FULL_SCAN * (now - began)
        else:
            self._next_scan += min(REST_PER_SCAN * (now - began), 60)

    def _forget(self, listing: Listing) -> None:
        gone = self._delivered - listing.files
        if not gone or (not listing.files and _is_bare_mount_point(self._root, gone)):
            return
        unknown = tuple(f"{path}/" for path in listing.unreadable)
        gone = {key for key in gone if not f"{key.path}/".startswith(unknown)}
        self._delivered -= gone
        self._forgotten += sorted(gone)


def _is_bare_mount_point(root: Path, known: set[FileKey]) -> bool:
    """Deleting files updates a directory's mtime, so an older, empty one never held them."""
    try:
        return in_time(root, root.stat).st_mtime_ns < max(key.mtime_ns for key in known)
    except OSError:
        return True


class DirectoryArchive:
    def __init__(self, settings: DirectorySourceSettings, max_size: int) -> None:
        self._root = settings.path
        self._max_size = max_size

    def read(self, positions: Sequence[Position]) -> Iterator[Record]:
        for position in positions:
            if position.file:
                yield from self._read(position.file, position.offset)

    def between(self, since: datetime | None, until: datetime | None) -> Iterator[Record]:
        for offset, key in enumerate(sorted(list_files(self._root).files, key=reading_order)):
            moment = time_of(key)
            if (since is None or moment >= since) and (until is None or moment < until):
                yield from self._read(key, offset)

    def newest_time(self) -> datetime | None:
        """A file dated in the future is left out: it would count as new for ever."""
        now = time.time_ns()
        files = [key for key in list_files(self._root).files if key.mtime_ns <= now]
        return time_of(max(files, key=reading_order)) if files else None

    def recognises(self, known: SourceId) -> bool:
        return is_folder(self._root, known)

    def close(self) -> None:
        """No file stays open between calls."""

    def _read(self, key: FileKey, offset: int) -> Iterator[Record]:
        root = self._root
        if record := in_time(root, lambda: read_file(root, key, offset, self._max_size)):
            yield record
        elif not in_time(root, root.is_dir):
            list_files(self._root)  # raises, saying why
