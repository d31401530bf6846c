import sqlite3
import threading
from contextlib import closing

import pytest

from monitor.domain.errors import UsageError
from monitor.store.database import Database
from monitor.store.upkeep.backup import backup
from monitor.store.upkeep.migrate import open_database
from tests.support.history import store, window


@pytest.fixture
def database(tmp_path):
    database = open_database(f"sqlite:///{tmp_path / 'monitor.db'}")
    yield database
    database.close()


def test_a_copy_taken_during_writes_holds_whole_transactions(database, tmp_path):
    store(database, [window(0)] * 7)
    done, wrote = threading.Event(), threading.Event()

    def keep_writing():
        while not done.is_set():
            store(database, [window(0)] * 7)
            wrote.set()

    writer = threading.Thread(target=keep_writing)
    writer.start()
    copies = [tmp_path / f"it's copy #{number}?.db" for number in range(5)]
    try:
        for copy in copies:
            wrote.clear()
            assert wrote.wait(30)
            backup(database, copy)
    finally:
        done.set()
        writer.join()

    sizes = []
    for copy in copies:
        with closing(sqlite3.connect(copy)) as opened:
            stored, rolled_up, integrity, mode = (
                opened.execute(query).fetchone()[0]
                for query in (
                    "SELECT count(*) FROM windows",
                    "SELECT sum(windows) FROM signal_rollups WHERE step = 60",
                    "PRAGMA integrity_check",
                    "PRAGMA journal_mode",
                )
            )
        assert (stored % 7, rolled_up, integrity, mode) == (0, stored, "ok", "wal")
        sizes.append(stored)
    assert 7 < sizes[0] < sizes[-1]
    assert not list(tmp_path.glob(".backup-*"))


def test_nothing_is_overwritten(database, tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "link").symlink_to("nowhere")
    for taken in (tmp_path / "notes", tmp_path / "link", tmp_path, database.file):
        with pytest.raises(UsageError, match="exists; name a new file"):
            backup(database, taken)
    assert (tmp_path / "notes").read_text() == "mine"


def test_the_copy_is_as_private_as_the_database(database, tmp_path):
    database.file.chmod(0o600)
    backup(database, tmp_path / "copy.db")
    assert (tmp_path / "copy.db").stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_named(database, tmp_path):
    with pytest.raises(UsageError, match=r"cannot write .*nope/copy\.db: No such file"):
        backup(database, tmp_path / "nope" / "copy.db")


def test_a_database_that_never_ran_is_not_backed_up_as_empty(tmp_path):
    url = f"sqlite:///{tmp_path / 'typo.db'}"
    for database in (Database(url), open_database(url, create=False)):
        with pytest.raises(UsageError, match="no database to back up"):
            backup(database, tmp_path / "copy.db")
    assert not list(tmp_path.iterdir())


def test_postgres_is_left_to_pg_dump(postgres_url, tmp_path):
    with pytest.raises(UsageError, match="pg_dump"):
        backup(Database(postgres_url), tmp_path / "copy.db")
