"""Listing and reading the files of a folder."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote_to_bytes

from monitor.domain.errors import Cause, Unavailable
from monitor.domain.records import FileKey, Position, Record
from monitor.records.formats.content import oversized
from monitor.sources.directory.deadline import each_in_time

_LITTER = re.compile(
    r"[.~#].*|.*(~|\.(tmp|temp|part|partial|filepart|crdownload|swp|lock|_copying_))"
    r"|.*:zone\.identifier|thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r|__macosx|__pycache__"
    r"|_success|_temporary|lost\+found|@eadir|\$recycle\.bin|system volume information",
    re.IGNORECASE | re.DOTALL,
)
_ESCAPED = "./"  # starts a path that is not UTF-8, which no database would hold as it is


@dataclass
class Listing:
    files: set[FileKey] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by path


def is_litter(name: str) -> bool:
    """Hidden files, those still being copied, and what operating systems leave behind."""
    return bool(_LITTER.fullmatch(name))


def list_files(root: Path, unchanged: Iterable[FileKey] = ()) -> Listing:
    """The regular files under `root`. Raises `Unavailable` if `root` itself cannot be read.

    Of the files taken to be `unchanged`, only the presence is checked, which is much quicker.
    """
    listing, known = Listing(), {key.path: key for key in unchanged}
    each_in_time(root, _walk(root, known, listing))
    return listing


def _walk(root: Path, known: Mapping[str, FileKey], listing: Listing) -> Iterator[None]:
    """Fill the listing, with a step for each entry."""
    try:
        visited = {_identity(root.stat())}
        folders = yield from _list_folder(root, "", known, listing)
    except OSError as error:
        raise Unavailable(f"cannot read the directory {root}: {error.strerror}") from None
    while folders:
        folder = folders.pop()
        try:
            # Links can lead in a circle.
            if (identity := _identity((root / folder).stat())) not in visited:
                visited.add(identity)
                folders += yield from _list_folder(root, folder + "/", known, listing)
        except FileNotFoundError:
            continue
        except OSError as error:
            listing.unreadable[_as_text(folder)] = str(error.strerror)


def reading_order(key: FileKey) -> tuple[int, str]:
    return key.mtime_ns, key.path


def path_of(root: Path, key: FileKey) -> Path:
    escaped = key.path.startswith(_ESCAPED)
    return root / (os.fsdecode(unquote_to_bytes(key.path)) if escaped else key.path)


def time_of(key: FileKey) -> datetime:
    now = datetime.now(UTC)
    seconds = key.mtime_ns / 1e9
    return now if seconds > now.timestamp() else datetime.fromtimestamp(max(seconds, 0), UTC)


def open_file(path: Path) -> IO[bytes]:
    """Does not wait for a writer if a pipe has taken the file's place."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_file(root: Path, key: FileKey, offset: int, max_size: int) -> Record | None:
    """Return None if the file is no longer the one that was listed."""
    position, path = Position(0, offset, key), path_of(root, key)
    value, fault = b"", None
    try:
        if key.size > max_size:
            fault = Cause.OVERSIZED, str(oversized("the file", key.size, max_size))
        else:
            try:
                with open_file(path) as file:
                    value = file.read(key.size)
            except PermissionError:
                fault = Cause.MALFORMED, "no permission to read the file; grant it and touch it"
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:
        raise Unavailable(f"cannot read {root / key.path}: {error.strerror}") from None
    if _key(key.path, status) != key:
        return None
    return Record(position, time_of(key), value, fault=fault)


def _list_folder(
    root: Path, prefix: str, known: Mapping[str, FileKey], listing: Listing
) -> Generator[None, None, list[str]]:
    """Add a folder's files to the listing, and return its subfolders, links first."""
    folders = []
    with os.scandir(root / prefix) as entries:
        for entry in entries:
            yield
            path = prefix + entry.name
            if key := known.get(path):
                listing.files.add(key)
                continue
            if is_litter(entry.name):
                continue
            try:
                if entry.is_file():
                    status = entry.stat()
                    listing.files.add(_key(_as_text(path), status))
                elif entry.is_dir():
                    folders.append((not entry.is_symlink(), path))
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.unreadable[_as_text(path)] = str(error.strerror)
    return [path for _, path in sorted(folders)]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _as_text(path: str) -> str:
    if path.isascii() or not re.search(r"[\ud800-\udfff]", path):
        return path
    return _ESCAPED + quote(os.fsencode(path))


def _key(path: str, status: os.stat_result) -> FileKey:
    """The ledger's integers have 64 bits, which reach from the year 1677 to 2262."""
    return FileKey(path, status.st_size, max(-(2**63), min(status.st_mtime_ns, 2**63 - 1)))
