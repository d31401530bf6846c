"""More connections than the process has files for."""

import resource
import socket
from contextlib import ExitStack
from functools import partial

import httpx
import pytest
from starlette.responses import PlainTextResponse

from monitor.api.server import Server
from monitor.config.http import HttpSettings
from tests.support.site import Site


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx.URL(url).port), 30)


def test_a_daemon_goes_on_scoring_and_answering_and_warns_once(many_files, tmp_path):
    few_files = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
    with Site(tmp_path) as site, ExitStack() as idle:
        daemon = site.start(prepare=few_files)
        for number in range(1100):
            idle.enter_context(connect(daemon.url)).sendall(b"GET / HT" * (number % 2))
        assert (daemon.probe("/healthz"), daemon.probe("/readyz")) == (200, 200)
        site.feed("clean", 2)
        daemon.wait_for(lambda: len(site.json("history")) == 2, "the windows")
        assert daemon.stop() == 0
    assert daemon.log.count("too many HTTP connections") == 1
    assert "Too many open files" not in daemon.log
    assert len(daemon.log) < 10_000


def test_a_connection_that_never_asks_is_closed(monkeypatch):
    monkeypatch.setattr("monitor.api.connections.FIRST_REQUEST_SECONDS", 0.05)
    server = Server(PlainTextResponse("ok"), HttpSettings(listen="127.0.0.1:0"))
    server.start()
    try:
        with connect(server.url) as client:
            assert client.recv(1) == b""
    finally:
        server.stop()
