"""The public Python client, against a real server."""

import subprocess
import sys
from datetime import timedelta

import pytest

from monitor.client import Client, ClientError, client
from monitor.store.upkeep.migrate import open_database
from tests.api.test_server import serving
from tests.support.history import at, config_of, context_of, store, store_alert, store_swap, window
from tests.support.http_stub import HttpStub

TOKEN = "r" * 16


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    database = open_database(f"sqlite:///{tmp_path / 'monitor.db'}")
    store(database, [window(0, p_value=0.5), *(window(n, 0.3, segment="till") for n in (1, 2, 3))])
    store_alert(database, 1, segment="till", diagnosis={"summary": "till is darker."})
    store_swap(database, 2)
    with serving(context_of(database, config_of(http={"tokens": {"read": TOKEN}}))) as server:
        yield server.url
    database.close()


def test_rows_are_flat_alike_and_complete_across_pages(url, monkeypatch):
    monkeypatch.setattr(client, "_PAGE", 3)
    with Client(url, TOKEN) as monitor:
        rows = monitor.history(layers=True)
        assert [(r["time"], r["drift"], r["p_value"]) for r in rows] == [
            (at(0), 0.01, 0.5),
            *((at(second), 0.3, None) for second in (1, 2, 3)),
        ]
        assert rows[0]["layer:head.bn"] == 0.5
        assert not any(isinstance(value, dict | list) for row in rows for value in row.values())
        assert len(monitor.history(at(2), segment="till")) == 2
        assert monitor.history(until=timedelta(days=36_500)) == []
        assert [row["what_changed"] for row in monitor.alerts()] == ["till is darker."]
        assert [row["to_model"] for row in monitor.swaps(state="recommended")] == ["night/v2"]


def test_failures_say_why(url):
    with Client(url) as anonymous, pytest.raises(ClientError) as refusal:
        anonymous.alerts()
    assert refusal.value.status == 401
    with (
        Client(url, TOKEN, stream="camera") as monitor,
        pytest.raises(ClientError, match="cameras"),
    ):
        monitor.history()
    with HttpStub() as other, Client(other.url) as lost, pytest.raises(ClientError, match="URL"):
        lost.swaps()


def test_it_imports_nothing_heavy():
    heavy = "{'torch', 'numpy', 'sqlalchemy', 'fastapi'}"
    code = f"import sys, monitor.client; sys.exit(bool({heavy} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)
