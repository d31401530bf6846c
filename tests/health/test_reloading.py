"""`reload`, as a command and as a route, on real processes."""

import json
import os
import signal

import pytest

from tests.support.site import RULE, Site

pytestmark = pytest.mark.slow


def thresholds(daemon):
    return [rule["above"] for rule in daemon.get("/api/v1/rules").json()["items"]]


def test_a_reload_reaches_every_replica_and_reports_each_refusal(tmp_path, postgres_url):
    top = {"database": postgres_url, "lease": "3s"}
    with Site(tmp_path / "a", top) as first, Site(tmp_path / "b", top) as second:
        daemons = [site.start() for site in (first, second)]
        for site in (first, second):
            site.configure(rules=[{**RULE, "above": 0.5}], window={"samples": 5})
        answers = first.json("reload")
        assert [(each["pid"], each["outcome"], each["needs_restart"]) for each in answers] == [
            (daemon.popen.pid, "applied", ["streams.cameras.window"]) for daemon in daemons
        ]
        assert list(map(thresholds, daemons)) == [[0.5], [0.5]]

        first.configure(rules=[{**RULE, "above": 0.7}])
        second.configure(rules=[{**RULE, "abov": 0.7}])
        refused = first.cli("reload", "--json", code=1)
        outcomes = [json.loads(line)["outcome"] for line in refused.out.splitlines()]
        assert outcomes == ["applied", "refused"]
        assert "did you mean above?" in refused.err
        assert list(map(thresholds, daemons)) == [[0.7], [0.5]]

        route = "/api/v1/actions/reload"
        answer = daemons[0].post(route)
        assert (answer.status_code, "did you mean above?" in answer.text) == (409, True)
        second.configure(rules=[RULE])
        assert len(daemons[0].post(route).json()["replicas"]) == 2
        audit = daemons[0].get("/api/v1/audit").json()["items"]
        assert [each["action"] for each in audit] == ["reload"] * 4

        second.configure(rules=[{**RULE, "above": 0.9}])
        daemons[1].signal(signal.SIGSTOP)
        assert "has not answered" in first.cli("reload", "--timeout", "0s", code=1).err
        daemons[1].signal(signal.SIGCONT)
        daemons[1].wait_for(lambda: thresholds(daemons[1]) == [0.9], "the missed reload")


def test_a_reload_without_a_daemon_says_so(site):
    assert "no daemon is running" in site.cli("reload", code=2).err
    assert "--timeout" in site.cli("reload", "--timeout", "soon", code=2).err


def test_an_edit_that_names_weights_on_a_hung_mount_holds_up_neither_reload_nor_start(site):
    site.configure(compute={"load_timeout": "5s"})
    daemon = site.start()
    (weights := site.manifest.with_name("night.safetensors")).unlink()
    os.mkfifo(weights)
    site.configure(model="night")
    assert "model night is not loading" in site.cli("reload", code=1).err
    assert daemon.stop() == 0

    site.configure(compute={"load_timeout": "1s"})
    daemon = site.start(ready=False)
    site.feed("clean", 1)
    daemon.wait_for(lambda: "night is not loading" in site.cli("status").out, "the cause")
    daemon.wait_for(lambda: site.status["samples"], "the active model to go on scoring")
