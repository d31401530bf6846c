"""Connections and transactions, on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.time import format_duration

Transaction = sa.Connection
Query = sa.Select[*tuple[Any, ...]]
Row = sa.Row[*tuple[Any, ...]]

# A deferred transaction that reads first fails at once if another writer has committed.
_BEGIN_SQLITE = "BEGIN IMMEDIATE"
# Set for each transaction, since PgBouncer shares sessions and refuses start-up options.
_LIMIT_LOCK_WAITS = "SET LOCAL lock_timeout = {milliseconds}"
# A frozen replica's locks would otherwise keep the others from taking over.
_LIMIT_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'"
# That limit misses a replica that froze while it sent a statement, since its session is not idle.
_END_FROZEN = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user "
    "AND application_name = current_setting('application_name') AND backend_xid IS NOT NULL "
    "AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite') "
    "AND state_change < clock_timestamp() - :silence"
)
_LOCK_TIMED_OUT = "55P03"
_MANY_ROWS = 8  # fewer are quicker one by one

PATIENCE = timedelta(seconds=30)
"""How long a transaction waits for a lock. A server may be silent for twice as long."""


class Database:
    """Any failure of the database surfaces as `Unavailable`, without the URL's password."""

    def __init__(self, url: str) -> None:
        self.url = sa.make_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        # SQLite's waiting writers poll, and a busy worker would starve the others.
        self._writer = threading.RLock()

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    @property
    def file(self) -> Path | None:
        return Path(self.url.database) if self.is_sqlite and self.url.database else None

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                _limit_waits(connection, PATIENCE)
            yield connection

    @contextmanager
    def write(self, patience: timedelta | None = None) -> Iterator[Transaction]:
        """Commit when the block ends, or roll back if it raises.

        `patience` is for work that keeps PostgreSQL busy for longer than `PATIENCE` allows. It
        may also pause for longer between statements, as a migration does to import its steps.
        """
        turn = self._turn() if self.is_sqlite else nullcontext()
        with turn, self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql(_BEGIN_SQLITE)
            else:
                idling = _LIMIT_IDLING.format(seconds=120 if patience else 10)
                _limit_waits(connection, patience or PATIENCE, idling)
            yield connection
            connection.commit()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._writer.acquire(timeout=PATIENCE.total_seconds()):
            raise Unavailable(f"database {self}: locked for {format_duration(PATIENCE)}")
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def _connect(self) -> Iterator[Transaction]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _LOCK_TIMED_OUT:
                self._end_frozen_sessions()
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise Unavailable(f"database {self}: {cause}") from error

    def _end_frozen_sessions(self) -> None:
        with suppress(sa.exc.SQLAlchemyError), self.engine.connect() as connection:
            connection.execute(_END_FROZEN, {"silence": PATIENCE / 3})


def database_time(tx: Transaction) -> datetime:
    """The one clock that all replicas share."""
    if tx.dialect.name == "sqlite":
        return datetime.now(UTC)
    time: datetime = tx.execute(sa.select(sa.func.clock_timestamp())).scalar_one()
    return time.astimezone(UTC)


def insert(tx: Transaction, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if tx.dialect.name == "sqlite" else postgresql.insert(table)


def upsert(tx: Transaction, table: sa.Table, *rows: dict[str, Any]) -> None:
    """Insert the rows, replacing any with the same primary key."""
    if rows:
        statement = insert(tx, table)
        values = {name: statement.excluded[name] for name in rows[0]}
        keys = list(table.primary_key)
        insert_many(tx, statement.on_conflict_do_update(index_elements=keys, set_=values), rows)


def insert_many(
    tx: Transaction, statement: sa.Insert, rows: Sequence[Mapping[str, Any]]
) -> Sequence[Row]:
    """Run an INSERT for each of the rows, which have the same columns. Returns what it returns."""
    if not rows:
        return []
    whole = None
    if tx.dialect.name == "postgresql" and len(rows) >= _MANY_ROWS:
        from monitor.store.postgres import as_one_statement

        whole = as_one_statement(statement, rows, tx.dialect)
    result = tx.execute(statement, rows) if whole is None else tx.execute(whole)
    return result.all() if result.returns_rows else []


def save_row(tx: Transaction, table: sa.Table, row: dict[str, Any]) -> int:
    """Update the row with this `id` or, if that is 0, insert it. Returns the id."""
    values = {name: value for name, value in row.items() if name != "id"}
    statement = table.update().filter_by(id=row["id"]) if row["id"] else table.insert()
    row_id: int = tx.execute(statement.values(values).returning(table.c.id)).scalar_one()
    return row_id


def _limit_waits(tx: Transaction, patience: timedelta, *more: str) -> None:
    locks = _LIMIT_LOCK_WAITS.format(milliseconds=patience // timedelta(milliseconds=1))
    tx.exec_driver_sql("; ".join([locks, *more]))
    connection: Any = tx.connection.dbapi_connection
    connection.patience = patience


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    pool = {} if url.database else {"poolclass": sa.StaticPool}
    arguments = {
        "timeout": PATIENCE.total_seconds(),
        "isolation_level": None,
        "check_same_thread": False,
    }
    engine = sa.create_engine(url, connect_args=arguments, hide_parameters=True, **pool)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_size_limit = 67108864")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    defaults = {
        "application_name": "drift-monitor",
        "connect_timeout": "10",
        "keepalives_idle": "30",
        "tcp_user_timeout": "30000",
    }
    url = url.set(query={**defaults, **url.query})
    try:
        from monitor.store.postgres import ImpatientConnection

        engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise ConfigError("PostgreSQL needs its driver: install the `postgres` extra") from None

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> Any:
        # Behind PgBouncer the next transaction may get a session that lacks a prepared statement.
        connection = ImpatientConnection.connect(*arguments, prepare_threshold=None, **options)
        connection.patience = PATIENCE
        return connection

    @sa.event.listens_for(engine, "do_executemany")
    def one_by_one(cursor: Any, statement: str, rows: Sequence[Any], _context: object) -> bool:
        """psycopg would use a pipeline, in which the session never counts as idle."""
        for row in rows:
            cursor.execute(statement, row)
        return True

    @sa.event.listens_for(engine, "checkin")
    def forget_patience(connection: Any, _record: object) -> None:
        if connection is not None:
            connection.patience = PATIENCE

    return engine
