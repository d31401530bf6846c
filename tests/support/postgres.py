"""A real PostgreSQL server on a loopback port."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support.processes import free_port, wait_until
from tests.support.requirements import Missing


class Postgres:
    """`with Postgres() as server: url = server.create_database()`"""

    def __init__(self, *, durable=False):
        """Benchmarks want `durable`; tests need not wait for the disk."""
        self.port = free_port()
        self._programs = _find_programs()
        self._durable = durable
        self._process = None
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error):
        self.close()

    def url(self, database="postgres"):
        return f"postgresql://monitor@127.0.0.1:{self.port}/{database}"

    @property
    def pid(self):
        return self._process.pid

    def create_database(self, template="template1"):
        """Return the URL of a new database: empty, or a copy of the one at the URL `template`."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template.rpartition('/')[2]}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self):
        """Start, or start again with the same data and port. Harmless while running."""
        if self._process:
            return
        if not (self._folder / "data").exists():
            options = ["--username=monitor", "--auth=trust", "--encoding=UTF8", "--locale=C"]
            subprocess.run(
                [self._programs / "initdb", "--no-sync", *options, "data"],
                cwd=self._folder,
                check=True,
                stdout=subprocess.DEVNULL,
                **self._user,
            )
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
        }
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data"]
                + [f"--{name}={value}" for name, value in settings.items()],
                cwd=self._folder,
                stdout=log,
                stderr=log,
                **self._user,
            )
        wait_until(self._is_ready, "PostgreSQL to start")

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)  # a fast shutdown, which ends sessions
            self._process.wait()
            self._process = None

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def _is_ready(self):
        import psycopg

        if self._process.poll() is not None:
            raise RuntimeError(f"PostgreSQL exited:\n{(self._folder / 'log').read_text()}")
        try:
            self._execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


def _find_programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        raise Missing("PostgreSQL's server is not installed")
    return Path(found).resolve().parent
