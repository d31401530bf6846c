"""The real server, on a port of its own."""

import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from queue import SimpleQueue

import httpx
import pytest

from monitor.api.app import MAX_QUERIES, create_app
from monitor.api.server import Server
from monitor.config.http import HttpSettings
from monitor.controller.operator import Operator
from monitor.domain.errors import MonitorError
from monitor.store import streams
from tests.support.history import (
    STREAM,
    config_of,
    context_of,
    store,
    store_alert,
    store_swap,
    window,
)


@contextmanager
def serving(context, listen="127.0.0.1:0"):
    server = Server(create_app(context), HttpSettings(listen=listen))
    server.start()
    try:
        yield server
    finally:
        server.stop()


def test_it_serves_at_once_and_frees_its_port(sqlite):
    def process_state():
        return signal.getsignal(signal.SIGTERM), list(logging.getLogger().handlers)

    before = process_state()
    with serving(context_of(sqlite)) as server, httpx.Client(trust_env=False) as idle:
        assert idle.get(f"{server.url}/healthz").json()["ok"]
        assert process_state() == before
        address = server.url.removeprefix("http://")
        with pytest.raises(MonitorError, match=r"http\.listen: .*Address already in use"):
            Server(create_app(context_of(sqlite)), HttpSettings(listen=address)).start()
        server.stop()
        with serving(context_of(sqlite), address) as again:
            assert again.url == server.url


def test_json_sent_as_curl_sends_it_is_understood(sqlite):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    with serving(context_of(sqlite)) as server, httpx.Client(trust_env=False) as client:
        url = f"{server.url}/api/v1/actions/swap"
        headers = form | {"X-Forwarded-For": "192.0.2.1"}
        response = client.post(url, content='{"model": "night/v2"}', headers=headers)
    assert response.json()["swap"]["reason"] == "API client 127.0.0.1 chose night/v2"


def test_an_action_whose_client_hangs_up_while_it_waits_is_undone(database, monkeypatch):
    operators, ended, write = SimpleQueue(), threading.Event(), Operator.write

    @contextmanager
    def observed(operator):
        operators.put(operator)
        try:
            with write(operator) as tx:
                yield tx
        finally:
            ended.set()

    monkeypatch.setattr(Operator, "write", observed)
    with serving(context_of(database)) as server:
        with database.write() as tx:
            streams.lock(tx, STREAM)
            with closing(HTTPConnection(server.url.removeprefix("http://"))) as client:
                client.request("POST", "/api/v1/actions/pin")
                operator = operators.get(timeout=60)
            assert operator.cancelled.wait(60)
        assert ended.wait(60)
    with database.read() as tx:
        assert not streams.get(tx, STREAM).pinned


def test_slow_queries_take_few_connections_and_leave_the_probes_alone(database):
    entered, released = threading.Semaphore(0), threading.Event()

    def slow_entries(_):
        entered.release()
        released.wait()
        return {}

    with (
        serving(replace(context_of(database), entries=slow_entries)) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(12) as pool,
    ):
        answers = [pool.submit(client.get, "/api/v1/status") for _ in range(12)]
        try:
            assert all(entered.acquire(timeout=60) for _ in range(MAX_QUERIES))
            assert [client.get(path).status_code for path in ("/healthz", "/metrics")] == [200] * 2
            assert database.engine.pool.checkedout() == MAX_QUERIES
        finally:
            released.set()
        assert {answer.result().status_code for answer in answers} == {200}


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(database, tmp_path):
    store(database, [window(second * 600, segment=f"s{second % 3}") for second in range(30)])
    store_alert(database)
    store_swap(database)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    with serving(context_of(database, config_of(stream={"labels": {}}))) as server:
        result = subprocess.run(
            [
                *(sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"),
                *("run", f"{server.url}/api/v1/openapi.json"),
                f"--checks={checks},response_schema_conformance",
                f"--phases={os.environ.get('SCHEMATHESIS_PHASES', 'fuzzing')}",
                f"--max-examples={os.environ.get('SCHEMATHESIS_EXAMPLES', 10)}",
                *("--seed=0", "--generation-database=none", "--suppress-health-check=all"),
                "--request-timeout=60",
            ],
            cwd=tmp_path,
            env=os.environ | {"NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
        )
    print(result.stdout)
    assert result.returncode == 0, result.stderr
