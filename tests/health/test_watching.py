"""Health on a real daemon: every place that shows it, and what the daemon does about it."""

import re
from datetime import timedelta
from pathlib import Path

import yaml

from monitor.controller import jobs
from monitor.controller.swapping import servers
from tests.support.http_stub import HttpStub
from tests.support.site import RULE, Site, images
from tests.support.swapping import firing

UNSURE = {"name": "unsure", "signal": "confidence", "below": 0.1}
HANGS_IN_SELECTION = """
import pathlib, time
from monitor.demo import nets

def build():
    def hang(*_):
        while pathlib.Path(__file__).with_name("hang").exists():
            time.sleep(0.05)

    network = nets.build()
    network.register_forward_pre_hook(hang)
    return network
"""


def causes(site):
    return [problem["cause"] for problem in site.status["problems"]]


def shipped_probes():
    path = Path(__file__).parents[2] / "deploy/kubernetes/base/deployment.yaml"
    (container,) = yaml.safe_load(path.read_text())["spec"]["template"]["spec"]["containers"]
    return [container[kind]["httpGet"]["path"] for kind in ("livenessProbe", "readinessProbe")]


def test_one_judgement_reaches_status_probes_metrics_and_the_alert(site):
    site.configure({"stall_timeout": "3s"})
    daemon = site.start()
    daemon.wait_for(lambda: site.status["health"] == "ok", "an idle stream to be green")
    for _ in range(5):
        site.put(b"junk")
    # With so little patience, a busy machine may first raise the alert for a stall.
    daemon.wait_for(lambda: "malformed" in str(site.json("alerts")), "the alert")
    alert = site.json("alerts")[0]
    assert (alert["rule"], alert["state"]) == ("stream-unhealthy", "firing")
    ready = daemon.get("/readyz")
    for text in (alert["summary"], site.cli("status").out, ready.text):
        assert "every record is rejected (malformed)" in text
    assert ready.status_code == 503
    assert (
        'stream_problem{cause="nothing_scored",stream="cameras"} 1' in daemon.get("/metrics").text
    )
    assert list(map(daemon.probe, shipped_probes())) == [200, 200]

    site.feed("clean", 1)
    daemon.wait_for(lambda: site.json("alerts")[0]["state"] == "resolved", "the recovery")
    assert daemon.stop() == 0
    assert causes(site) == ["no_daemon"]


def test_a_hung_job_restarts_nothing_and_another_replica_takes_over(tmp_path, postgres_url):
    top = {"database": postgres_url, "stall_timeout": "3s", "lease": "3s"}
    source = {"type": "directory", "path": "../a/spool"}
    with Site(tmp_path / "a", top) as first, Site(tmp_path / "b", top, source=source) as second:
        for site in (first, second):
            site.manifest.with_name("hanging.py").write_text(HANGS_IN_SELECTION)
            site.edit_model("night", factory="hanging:build")
        first.manifest.with_name("hang").touch()
        daemon = first.start()
        first.feed("night", 2)
        daemon.wait_for(lambda: "stalled" in daemon.get("/readyz").text, "the stall")
        daemon.wait_for(lambda: first.status["health"] == "failing", "the verdict")
        assert re.search(r"`\w+ cameras` on \S+ has stalled", first.cli("status").out)
        assert list(map(daemon.probe, shipped_probes())) == [200, 200]
        other = second.start(ready=False)
        other.wait_for(lambda: second.status["active_model"] == "night", "the swap")
        other.wait_for(lambda: second.status["health"] == "ok", "the recovery")


def test_samples_in_many_small_segments_are_said_to_go_unjudged(site):
    site.feed("clean", 1, segment="gate")
    site.put(images(count=5).inputs, segment="stray")
    site.run()
    assert causes(site) == ["no_daemon"]
    for upload in range(20):
        site.put(images("night", 10).inputs, segment=f"upload-{upload}")
    site.run()
    assert "never reach window.min_samples (32)" in site.cli("status").out
    assert causes(site) == ["no_daemon", "nothing_judged"]

    site.configure(records={"segment": "none"})
    site.feed("clean", 4)
    site.run()
    assert causes(site) == ["no_daemon"]


def test_a_rule_whose_signal_no_window_has_is_said_to_be_blind(site):
    site.feed("night", 3)
    site.configure(rules=[RULE | {"layer": "mistyped"}, UNSURE])
    site.run()
    (_, problem) = site.status["problems"]
    assert problem["cause"] == "no_signal"
    assert "no value for layer mistyped, so high-drift cannot fire" in problem["text"]

    layer = next(iter(site.json("history")[0]["layers"]))
    site.configure(rules=[RULE | {"layer": layer}, UNSURE])
    assert causes(site) == ["no_daemon"]


def ask_targets_often():
    jobs._SERVERS_SECONDS, servers._DOUBT = 0.1, timedelta(0)


def test_a_target_on_another_model_fails_the_stream_until_it_leaves_the_config(site):
    with HttpStub(lambda _: (200, {"model": "night"})) as target:
        hook = {"type": "http", "url": target.url, "confirm_url": target.url}
        site.configure(swap={"target": hook})
        daemon = site.start(prepare=ask_targets_often)
        site.cli("swap", "night")
        daemon.wait_for(lambda: site.status["active_model"] == "night", "the swap")
        target.answer = lambda _: (200, {"model": "day"})
        daemon.wait_for(lambda: "no longer serves night" in daemon.get("/readyz").text, "the check")
        assert site.status["health"] == "failing"
        assert "target_differs" in causes(site)
        assert firing(site) == ["target-differs"]
        daemon.stop()
    site.configure(swap={})
    site.run()
    assert firing(site) == []


def test_a_segment_of_undersized_windows_has_gauges_once_they_add_up(site):
    """A slow clock makes such windows: each looks old as soon as it is opened."""
    daemon = site.start()
    for count in (1, 2):
        site.put(images("night", 20).inputs, segment="slow", at=1_600_000_000 + count)
        daemon.wait_for(lambda n=count: len(site.json("history")) == n, "the window")
    gauge = 'drift_monitor_drift{segment="slow",stream="cameras"}'
    daemon.wait_for(lambda: gauge in daemon.get("/metrics").text, "the gauge")
