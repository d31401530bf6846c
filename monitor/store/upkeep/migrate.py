"""Bringing a database to this version's schema."""

import sqlite3
import time
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from monitor.domain.errors import MonitorError, Unavailable
from monitor.store.database import Database, Transaction

VERSION_TABLE = "drift_monitor_version"  # not Alembic's default, which a neighbour may be using
_ADVISORY_LOCK = 0x6472696674  # "drift"
_PATIENCE = timedelta(hours=1)  # rewriting a large table, or waiting for a replica that does


def open_database(url: str, *, create: bool = True) -> Database:
    """Connect and migrate. Without `create`, a database never written to reads as empty."""
    database = Database(url)
    if not create and not _exists(database):
        database.close()
        database = Database("sqlite://")
    migrate(database)
    return database


def migrate(database: Database) -> None:
    """Safe when several replicas start together: they take turns, and the later find no work."""
    if database.file:
        _make_folder(database.file.parent)
    with database.read() as tx:
        if _is_current(tx, database):
            return
    if database.file:
        _use_write_ahead_log(database)
    with database.write(_PATIENCE) as tx:
        if not database.is_sqlite:
            tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        if not _is_current(tx, database):
            command.upgrade(alembic_config(tx), "head")


def alembic_config(tx: Transaction | None = None) -> Config:
    package = Path(__file__).parents[2]
    # The wheel has the folder inside the package; a checkout has it beside the package.
    scripts = package / "migrations"
    if not scripts.is_dir():
        scripts = package.parent / "migrations"
    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


def _exists(database: Database) -> bool:
    if database.file and not database.file.exists():
        return False
    with database.read() as tx:
        return _revision(tx) is not None


def _revision(tx: Transaction) -> str | None:
    context = MigrationContext.configure(tx, opts={"version_table": VERSION_TABLE})
    return context.get_current_revision()


def _is_current(tx: Transaction, database: Database) -> bool:
    revision, known = _revision(tx), known_revisions()
    if revision is not None and revision not in known:
        raise MonitorError(
            f"database {database} was written by a newer drift-monitor (schema {revision}); "
            "upgrade this one. Nothing was changed"
        )
    return revision == known[0]


@cache
def known_revisions() -> list[str]:
    """Newest first."""
    return [
        each.revision for each in ScriptDirectory.from_config(alembic_config()).walk_revisions()
    ]


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(f"cannot create {folder} for the database: {error.strerror}") from None


def _use_write_ahead_log(database: Database) -> None:
    """The mode stays with the file. Changing it ignores the busy time-out, hence the retries."""
    for _ in range(100):
        with suppress(sa.exc.OperationalError, sqlite3.OperationalError):
            with database.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        time.sleep(0.05)
