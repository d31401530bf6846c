"""PostgreSQL behind a real PgBouncer, and databases that keep a caller waiting."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa

from monitor.domain.errors import Unavailable
from monitor.store.database import Database
from monitor.store.upkeep.migrate import open_database
from tests.support.processes import free_port, wait_until
from tests.support.tools import tool

PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server_port} user=monitor
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("monitor.store.database.PATIENCE", timedelta(seconds=0.5))


@pytest.fixture
def pooled_url(postgres_url, tmp_path):
    """All clients share one session of the server, a transaction at a time."""
    direct, port, program = sa.make_url(postgres_url), free_port(), tool("pgbouncer")
    url = direct.set(port=port).render_as_string()
    (settings := tmp_path / "pgbouncer.ini").write_text(
        PGBOUNCER.format(server_port=direct.port, port=port)
    )
    user = ["--user=nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    libraries = ":".join(map(str, program.parents[1].glob("usr/lib/*-linux-gnu")))

    def answers():
        with suppress(Unavailable), closing(Database(url)) as database:
            return value_of(database, "SELECT 1")

    env = {"LD_LIBRARY_PATH": libraries}
    with subprocess.Popen([program, "--quiet", *user, settings], env=env) as process:
        try:
            wait_until(answers, "PgBouncer to start")
            yield url
        finally:
            process.kill()


def value_of(database, query):
    with database.read() as tx:
        return tx.exec_driver_sql(query).scalar()


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_replicas_share_a_session_through_pgbouncer(pooled_url):
    with closing(open_database(pooled_url)) as first, closing(open_database(pooled_url)) as second:
        for number in range(10):  # psycopg would prepare a statement at its sixth use
            for database in (first, second):
                with database.write() as tx:
                    assert tx.scalar(sa.select(sa.literal(number))) == number
        with first.engine.connect() as neighbour:
            assert neighbour.exec_driver_sql("SHOW lock_timeout").scalar() == "0"


def test_a_lock_held_for_ever_is_an_outage(postgres_url, impatient):
    with closing(Database(postgres_url)) as database:
        with database.write() as tx:
            tx.exec_driver_sql("CREATE TABLE held (id int)")
        with database.engine.connect() as holder:
            holder.exec_driver_sql("LOCK TABLE held")
            for begin in (database.read, database.write):
                with pytest.raises(Unavailable, match="lock timeout"), begin() as tx:
                    tx.exec_driver_sql("SELECT * FROM held")


def test_a_frozen_server_is_an_outage_and_a_frozen_idle_connection_is_replaced(
    postgres_url, impatient
):
    with closing(Database(postgres_url)) as database:
        with (
            pytest.raises(Unavailable, match="no answer within 1s"),
            database.read() as tx,
            frozen(tx.exec_driver_sql("SELECT pg_backend_pid()").scalar()),
        ):
            tx.exec_driver_sql("SELECT 1")
        with database.write(timedelta(hours=1)) as tx:
            pid = tx.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with frozen(pid):
            assert value_of(database, "SELECT pg_backend_pid()") != pid


def test_a_long_listing_and_a_patient_write_outlast_the_deadline(postgres_url, impatient):
    slow_rows = "SELECT repeat('x', 20000), pg_sleep(0.05) FROM generate_series(1, 30)"
    with closing(Database(postgres_url)) as database:
        with database.read() as tx:
            assert len(tx.exec_driver_sql(slow_rows).all()) == 30
        with database.write(timedelta(minutes=1)) as tx:
            assert tx.exec_driver_sql("SELECT 7, pg_sleep(1.3)").scalar() == 7
            assert tx.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "2min"


def test_a_thread_that_keeps_sqlite_locked_is_an_outage_for_the_others(tmp_path, impatient):
    database = Database(f"sqlite:///{tmp_path}/monitor.db")

    def write():
        with database.write():
            pass

    with ThreadPoolExecutor() as pool, closing(database), database.write():
        error = pool.submit(write).exception(30)
    assert isinstance(error, Unavailable)
    assert "locked for" in str(error)


def test_a_replica_that_froze_while_it_sent_a_statement_loses_its_locks(postgres_url, impatient):
    with closing(open_database(postgres_url)) as database:
        with database.write() as tx:
            tx.exec_driver_sql("CREATE TABLE held AS SELECT 1 AS value")
        frozen = database.engine.raw_connection()
        frozen.detach()
        wire = frozen.dbapi_connection.pgconn
        wire.exec_(b"BEGIN; UPDATE held SET value = 2")
        wire.enter_pipeline_mode()
        wire.send_query_params(b"SELECT 1", [])
        wire.send_flush_request()
        wire.flush()

        with pytest.raises(Unavailable, match="lock timeout"), database.write() as tx:
            tx.exec_driver_sql("UPDATE held SET value = 3")
        with database.write() as tx:
            assert (
                tx.exec_driver_sql("UPDATE held SET value = value + 10 RETURNING value").scalar()
                == 11
            )
        wire.finish()
