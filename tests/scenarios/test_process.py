"""The real process: systemd, signals, reloads and faults of our own."""

import os
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress

import pytest

from tests.support.processes import free_port
from tests.support.site import RULE, Site, images
from tests.support.swapping import AUTO

WEDGING_NET = """
import pathlib, time
from monitor.demo import nets

def build(classes):
    def wedge(*_):
        while pathlib.Path(__file__).with_name("wedged").exists():
            time.sleep(0.05)

    network = nets.build(classes)
    network.register_forward_pre_hook(wedge)
    return network
"""

# Serves a model by writing it to a file, and stops where a `hang-*` file tells it to.
TARGET = """
import pathlib, sys, time

def pause(point):
    if pathlib.Path(f"hang-{point}").exists():
        pathlib.Path("reached").touch()
        time.sleep(2)
        sys.exit(75)

step, model = sys.argv[1:]
served = pathlib.Path("served")
pause(f"before-{step}-{model}")
if step == "apply":
    served.write_text(model)
    pause(f"after-{step}-{model}")
    sys.exit(pathlib.Path(f"refuse-{model}").exists())
sys.exit(served.read_text() != model)
"""


class Systemd:
    def __init__(self):
        name = f"drift-monitor-test-{os.getpid()}-{free_port()}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(f"\0{name}")
        self.socket.setblocking(False)
        self.env = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"}

    def heard(self):
        messages = []
        with suppress(BlockingIOError):
            while True:
                messages.append(self.socket.recv(100).decode())
        return messages


def test_systemd_hears_ready_watchdog_and_stopping_and_a_wedged_worker_stops_it(site):
    site.manifest.with_name("wedging.py").write_text(WEDGING_NET)
    site.edit_model("day", factory="wedging:build", args={"classes": 10})
    site.configure({"stall_timeout": "3s"})
    systemd = Systemd()
    daemon = site.start(env=systemd.env, ready=False)
    assert daemon.wait_for(systemd.heard, "a first word")[0] == "READY=1"
    assert [daemon.probe(path) for path in ("/healthz", "/metrics", "/")] == [200] * 3
    daemon.wait_for(lambda: "WATCHDOG=1" in systemd.heard(), "the watchdog")

    wedge = site.manifest.with_name("wedged")
    wedge.touch()
    site.feed("clean", 1)
    daemon.wait_for(lambda: daemon.probe("/healthz") == 503, "the stall")
    daemon.wait_for(lambda: "in wedge" in daemon.log, "the stalled thread's stack")
    systemd.heard()
    time.sleep(1)
    assert systemd.heard() == []

    daemon.signal(signal.SIGTERM)
    daemon.wait_for(lambda: "STOPPING=1" in systemd.heard(), "the farewell")
    wedge.unlink()
    assert daemon.wait() == 0
    assert site.status["samples"] == 64, "the record in hand is finished"


def test_a_live_daemon_closes_a_window_on_age_and_swaps(site):
    # A look at the home model would count as a second selection.
    site.configure(window={"samples": 64, "max_age": "1s"}, swap={**AUTO, "return_home": False})
    daemon = site.start()
    site.put(images(count=5).inputs)
    daemon.wait_for(lambda: site.json("history"), "the aged window")
    site.feed("night", 2)
    daemon.wait_for(lambda: site.status["active_model"] == "night", "the swap")
    site.feed("night", 1)
    daemon.wait_for(lambda: site.json("alerts")[0]["state"] == "resolved", "the recovery")
    metrics = daemon.get("/metrics").text
    assert 'drift_monitor_samples_total{stream="cameras"} 197.0' in metrics
    assert 'drift_monitor_stage_seconds_count{stage="select",stream="cameras"} 1.0' in metrics
    assert daemon.stop() == 0
    assert '"level": "error"' not in daemon.log


def test_a_reload_applies_new_rules_and_a_bad_one_keeps_the_old(site):
    site.configure(rules=[], swap={"mode": "off"})
    daemon = site.start()
    site.configure(rules=[{**RULE, "for_windows": 1}], window={"samples": 5})
    daemon.signal(signal.SIGHUP)
    daemon.wait_for(lambda: '"reloaded"' in daemon.log, "the reload")
    assert "streams.cameras.window" in daemon.log, "it says what needs a restart"

    good = site.config.read_text()
    site.config.write_text(good.replace("for_windows", "for_window"))
    daemon.signal(signal.SIGHUP)
    daemon.wait_for(lambda: "did you mean for_windows?" in daemon.log, "the refusal")
    assert "drift_monitor_last_reload_successful 0.0" in daemon.get("/metrics").text
    site.config.write_text(good)
    site.feed("night", 1)
    daemon.wait_for(lambda: site.status["firing_alerts"], "the reloaded rule to fire")
    assert [window["samples"] for window in site.json("history")] == [64]


def test_a_missing_model_rejects_nothing_and_the_worker_waits(site):
    site.run()
    weights = site.manifest.with_name("day.safetensors")
    aside = weights.rename(site.folder / "aside")
    site.feed("clean", 1)
    daemon = site.start(ready=False)
    daemon.wait_for(lambda: '"waiting"' in daemon.log, "the complaint")
    assert (daemon.probe("/healthz"), daemon.probe("/readyz")) == (200, 503)
    aside.rename(weights)
    daemon.wait_for(lambda: site.status["samples"], "the record")
    assert site.status["rejected_records"] == 0


def test_under_a_pin_a_replica_with_other_weights_turns_unready(tmp_path, postgres_url):
    sites = [Site(tmp_path / name, {"database": postgres_url}) for name in ("first", "second")]
    with sites[0] as first, sites[1] as second:
        zoo = second.manifest.parent
        shutil.copy(zoo / "night.safetensors", zoo / "day.safetensors")
        first.start()
        first.cli("pin")
        stray = second.start(ready=False)
        stray.wait_for(lambda: "but this replica has" in stray.log, "the complaint")
        assert (stray.probe("/readyz"), first.json("swaps")[0]["phase"]) == (503, "held")


def test_a_database_outage_loses_nothing(tmp_path, postgres, postgres_url):
    with Site(tmp_path, {"database": postgres_url, "lease": "2s"}) as site:
        daemon = site.start()
        site.put(images(count=40).inputs)
        daemon.wait_for(lambda: site.status["samples"], "the first record")
        postgres.stop()
        site.put(images(count=24).inputs)
        daemon.wait_for(lambda: daemon.probe("/readyz") == 503, "unreadiness")
        assert daemon.probe("/healthz") == 200
        postgres.start()
        daemon.wait_for(lambda: site.json("history"), "the window")
        assert (site.status["samples"], site.status["rejected_records"]) == (64, 0)


@pytest.mark.parametrize(
    ("point", "ending"),
    [
        ("before-apply-night", "night"),
        ("after-apply-night", "night"),
        ("before-confirm-night", "night"),
        ("before-apply-day", "day"),
        ("after-apply-day", "day"),
    ],
)
@pytest.mark.slow
def test_a_sigkill_while_applying_or_reverting_ends_in_agreement(site, point, ending):
    program = [sys.executable, "-S", "target.py"]
    commands = {
        "command": [*program, "apply", "{model}"],
        "confirm": [*program, "confirm", "{model}"],
    }
    site.configure(swap={"mode": "auto", "target": {"type": "command", **commands}})
    (site.folder / "target.py").write_text(TARGET)
    (site.folder / f"hang-{point}").touch()
    if ending == "day":
        (site.folder / "refuse-night").touch()
    site.feed("night", 2)
    daemon = site.start(ready=False)
    daemon.wait_for((site.folder / "reached").exists, point)
    daemon.kill()
    (site.folder / f"hang-{point}").unlink()
    site.run()
    assert site.status["active_model"] == (site.folder / "served").read_text() == ending
    assert site.decisions() == [("day", "night", "active" if ending == "night" else "failed")]


@pytest.mark.slow
def test_a_sigkill_in_each_waiting_phase_is_resumed(site):
    site.configure(labels={}, swap={"mode": "auto", "shadow_windows": 1, "approval": True})
    nudges = {
        "shadow": lambda: site.feed("night", 2),
        "approval": lambda: site.feed("night", 1),
        "probation": lambda: site.cli("approve", 1),
        "labels": lambda: site.feed("night", 3),
    }
    for phase, nudge in nudges.items():
        nudge()
        daemon = site.start(ready=False)
        daemon.wait_for(lambda p=phase: [s["phase"] for s in site.json("swaps")] == [p], phase)
        daemon.kill()
    assert (site.decisions(), site.status["generation"]) == ([("day", "night", "active")], 1)


def test_a_replica_without_the_model_hands_its_leases_to_one_that_has_it(tmp_path, postgres_url):
    top, source = (
        {"database": postgres_url, "lease": "1s"},
        {"type": "directory", "path": "../able/spool"},
    )
    with (
        Site(tmp_path / "able", top) as able,
        Site(tmp_path / "unable", top, source=source) as unable,
    ):
        able.run()
        unable.manifest.with_name("day.safetensors").unlink()
        stray = unable.start(ready=False)
        stray.wait_for(lambda: '"waiting"' in stray.log, "the complaint")
        able.feed("night", 2)
        able.start().wait_for(lambda: able.status["active_model"] == "night", "the swap")


def test_history_is_the_same_whatever_time_zone_wrote_it(tmp_path, database_url):
    with Site(tmp_path, {"database": database_url}) as site:
        site.feed("clean", 1, at=1_600_000_000)
        zone = {"TZ": "America/St_Johns", "PGTZ": "Asia/Kolkata"}
        assert site.start("--until-idle", ready=False, env=zone, prepare=time.tzset).wait() == 0
        assert site.json("history")[0]["time"] == "2020-09-13T12:26:40.000000Z"
