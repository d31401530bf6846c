"""A consistent copy of a SQLite database that is in use."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from monitor.domain.errors import MonitorError, UsageError
from monitor.store.database import Database


def backup(database: Database, destination: Path) -> None:
    """Copy the database as of one moment, without holding up its writers.

    The destination must not exist. It appears only once the copy is whole.
    """
    if not database.is_sqlite:
        raise UsageError("backup copies SQLite databases; back PostgreSQL up with pg_dump")
    if database.file is None or not database.file.is_file():
        raise UsageError("there is no database to back up yet; `drift-monitor run` creates it")
    try:
        if destination.exists() or destination.is_symlink():
            raise FileExistsError
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=destination.parent) as folder:
            copy = Path(folder, "copy.db")
            _copy(database.file, copy)
            # Takes the name in one step, in case something else has since the check above.
            destination.touch(exist_ok=False)
            copy.replace(destination)
    except FileExistsError:
        raise UsageError(f"{destination} exists; name a new file") from None
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {error.strerror}") from None
    except sqlite3.Error as error:
        raise MonitorError(f"cannot copy {database.file} to {destination}: {error}") from None


def _copy(original: Path, copy: Path) -> None:
    """In one step, since a copy made in several starts again after every write."""
    with closing(sqlite3.connect(original)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
    shutil.copymode(original, copy)
