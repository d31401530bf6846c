"""Faults of the daemon's process and of its database."""

import resource
import signal
import socket
import sqlite3
from contextlib import closing
from functools import partial

from benchmarks.blindness.case import HEALS, NO_DATABASE, way
from tests.support.postgres import Postgres
from tests.support.site import WINDOW


@way("The only daemon freezes", "no_daemon")
def frozen(case):
    daemon = case.start(case.site())
    daemon.signal(signal.SIGSTOP)
    yield
    daemon.signal(signal.SIGCONT)


@way("The controller freezes, beside a second replica", HEALS)
def frozen_controller(case):
    top = {"database": case.postgres.create_database()}
    first = case.site(top)
    second = case.site(top, source={"type": "directory", "path": str(first.spool)})
    controller = case.start(first)
    case.start(second)
    controller.signal(signal.SIGSTOP)
    first.feed("night", 2)
    yield lambda: case.active_model() == "night"


@way("Another program keeps SQLite's write lock", "no_daemon")
def locked_database(case):
    case.start(site := case.site())
    other = case.enter_context(closing(sqlite3.connect(site.folder / "monitor.db", timeout=30)))
    other.execute("BEGIN IMMEDIATE")
    yield
    other.rollback()


@way("PostgreSQL stops", NO_DATABASE)
def stopped_database(case):
    postgres = case.enter_context(Postgres())
    case.start(case.site({"database": postgres.create_database()}))
    postgres.stop()
    yield
    postgres.start()


@way("1,100 idle HTTP connections, under `ulimit -n 1024`", HEALS)
def idle_connections(case):
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
    case.start(site := case.site(), prepare=limit)
    for _ in range(1100):
        case.enter_context(socket.create_connection(("127.0.0.1", site.port), 30))
    site.feed("clean", 1)
    yield lambda: case.samples() == WINDOW
