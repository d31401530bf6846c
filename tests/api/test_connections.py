"""More connections than the process has files for."""

import resource
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from starlette.responses import PlainTextResponse

from monitor.api.server import Server
from monitor.config.http import HttpSettings

# It holds as many files as a busy daemon might.
SERVER = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
from starlette.responses import PlainTextResponse
from monitor.api.server import Server
from monitor.config.http import HttpSettings

server = Server(PlainTextResponse("ok"), HttpSettings(listen="127.0.0.1:0"))
server.start()
print(server.url, file=sys.stderr, flush=True)
files = [os.open(os.devnull, os.O_RDONLY) for _ in range(600)]
sys.stdin.read()
"""


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx.URL(url).port), 30)


def test_idle_connections_leave_files_to_spare_probes_answered_and_one_warning(many_files):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", SERVER], text=True, **pipes) as process,
        httpx.Client(trust_env=False, timeout=30, headers={"Connection": "close"}) as probe,
        ExitStack() as idle,
    ):
        url = process.stderr.readline().strip()
        for number in range(1100):
            idle.enter_context(connect(url)).sendall(b"GET / HT" * (number % 2))
        assert probe.get(url).text == "ok"
        log = "".join(process.communicate()).splitlines()
    assert process.returncode == 0
    assert ["too many HTTP connections" in line for line in log] == [True]


def test_a_connection_that_never_asks_is_closed(monkeypatch):
    monkeypatch.setattr("monitor.api.connections.FIRST_REQUEST_SECONDS", 0.05)
    server = Server(PlainTextResponse("ok"), HttpSettings(listen="127.0.0.1:0"))
    server.start()
    try:
        with connect(server.url) as client:
            assert client.recv(1) == b""
    finally:
        server.stop()
