"""Knowing a folder again: by its path or, once it is moved or copied, by its newest files.

Names, sizes and mtimes alone would not do, since archives and build tools give files equal mtimes.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from monitor.domain.records import FileKey, SourceId
from monitor.sources.directory.deadline import each_in_time
from monitor.sources.directory.folder import open_file, path_of

MARKED_FILES = 3
_MARKED_BYTES = 256 << 10


def identify(root: Path, marked: Iterable[FileKey] = ()) -> SourceId:
    """The mark holds a digest of the start of each marked file."""
    keys, path = list(marked), os.path.normpath(root.absolute())
    digests = zip(keys, _digests(root, keys), strict=True)
    entries = [[*key, digest] for key, digest in digests if digest]
    return SourceId(f"directory {path!a}", json.dumps(entries) if entries else "")


def is_folder(root: Path, known: SourceId) -> bool:
    """At another path, the folder must hold a marked file, and none whose content differs."""
    if known.place == identify(root).place:
        return True
    if not known.place.startswith("directory ") or not known.mark:
        return False
    marked = {FileKey(*key): digest for *key, digest in json.loads(known.mark)}
    found = zip(_digests(root, list(marked)), marked.values(), strict=True)
    return {digest == expected for digest, expected in found if digest} == {True}


def _digests(root: Path, keys: list[FileKey]) -> list[str | None]:
    return each_in_time(root, (_digest(root, key) for key in keys)) if keys else []


def _digest(root: Path, key: FileKey) -> str | None:
    """None unless the file is there, with the key's size and mtime."""
    try:
        with open_file(path_of(root, key)) as file:
            status = os.fstat(file.fileno())
            if (status.st_size, status.st_mtime_ns) != (key.size, key.mtime_ns):
                return None
            return hashlib.sha256(file.read(min(key.size, _MARKED_BYTES))).hexdigest()[:16]
    except OSError:
        return None
