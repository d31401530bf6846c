"""The shipped scrape config, rules and Grafana queries, with a real daemon and Prometheus."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.processes import free_port, wait_until
from tests.support.site import RULE, Process, Site
from tests.support.tools import active_alerts, alertmanager, run, serving, tool

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = yaml.safe_load((DEPLOY / "prometheus/rules.yaml").read_text())
ALERTS = [rule for group in RULES["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
TOKENS = {"read": "r" * 32, "admin": "a" * 32}
VARIABLES = {"$job": "drift-monitor", "$stream": ".*", "$signal": ".*", "$__rate_interval": "5m"}


@dataclass
class Stack:
    site: Site
    daemon: Process
    prometheus: str
    alertmanager: str

    def query(self, expression):
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        answer = httpx.get(f"{self.prometheus}/api/v1/query", params={"query": expression})
        assert answer.is_success, answer.text
        return answer.json()["data"]["result"]

    def shown(self):
        return {each["labels"]["alertname"] for each in active_alerts(self.alertmanager)}


def write_prometheus_config(folder, daemon_url, alertmanager_url):
    """The shipped one, with our addresses and shorter intervals."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    [job], [pager] = config["scrape_configs"], config["alerting"]["alertmanagers"]
    job["static_configs"][0]["targets"] = [daemon_url.removeprefix("http://")]
    pager["static_configs"][0]["targets"] = [alertmanager_url.removeprefix("http://")]
    job["scrape_interval"] = "2s"
    config["global"] = {"evaluation_interval": "1s"}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / "rules.yaml").write_text(yaml.safe_dump(RULES))
    (folder / "read-token").write_text(TOKENS["read"] + "\n")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    prometheus = [tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    prometheus += [f"--web.listen-address={address}", "--rules.alert.resend-delay=1s"]
    rules = [RULE | {"select_model": False}]
    with alertmanager(folder) as pager, Site(tmp_path_factory.mktemp("site"), rules=rules) as site:
        notifiers = {
            "pager": {"type": "alertmanager", "urls": [pager]},
            "dead": {"type": "webhook", "url": f"http://127.0.0.1:{free_port()}"},
        }
        site.configure({"http": site.top["http"] | {"tokens": TOKENS}, "notifiers": notifiers})
        site.put(b"not an array", at=1)
        site.feed("clean", 1)
        daemon = site.start()
        write_prometheus_config(folder, daemon.url, pager)
        with serving(prometheus, folder, f"http://{address}/-/ready"):
            yield Stack(site, daemon, f"http://{address}", pager)


def test_the_rules_pass_their_tests_and_each_has_one():
    tests = DEPLOY / "prometheus/rules_test.yaml"
    run(tool("promtool"), "test", "rules", tests)
    cases = [
        c for test in yaml.safe_load(tests.read_text())["tests"] for c in test["alert_rule_test"]
    ]
    seen_firing = {case["alertname"] for case in cases if "exp_alerts" in case}
    assert seen_firing == {rule["alert"] for rule in ALERTS}


@pytest.mark.slow
def test_alertmanager_shows_an_alert_fire_and_resolve_by_both_routes(stack):
    stack.site.feed("clean", 1)
    stack.daemon.wait_for(lambda: stack.query("drift_monitor_drift"), "a scrape", interval=0.5)
    stack.daemon.wait_for(lambda: not stack.shown(), "quiet", interval=0.5)
    stack.site.feed("night", 2)
    both = {"high-drift", "DriftMonitorRuleFiring"}  # from the notifier, and from Prometheus
    stack.daemon.wait_for(lambda: stack.shown() == both, "the alert to fire", interval=0.5)
    stack.site.feed("clean", 2)
    stack.daemon.wait_for(lambda: not stack.shown(), "the alert to resolve", interval=0.5)


def test_every_metric_in_the_rules_and_the_dashboard_exists(stack):
    stack.site.feed("night", 2)  # the outbox's age is shown only while a message waits
    waiting = "drift_monitor_outbox_oldest_timestamp_seconds"
    stack.daemon.wait_for(lambda: stack.query(waiting), "a message to wait", interval=0.5)
    scrape = stack.daemon.get("/metrics", headers={"Authorization": f"Bearer {TOKENS['read']}"})
    used = set(re.findall(r"drift_monitor_\w+", json.dumps([RULES, DASHBOARD])))
    declared = set(re.findall(r"^# TYPE (\w+)", scrape.text, re.MULTILINE))
    sampled = set(re.findall(r"^\w+", scrape.text, re.MULTILINE))
    assert used - declared - sampled == {"drift_monitor_stream_problem"}, "this stream has none"


def test_every_panel_has_data(stack):
    for annotation in DASHBOARD["annotations"]["list"]:
        stack.query(annotation["expr"])
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            series = wait_until(lambda t=target: stack.query(t["expr"]), panel["title"], 30, 0.5)
            legend = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
            assert legend - {"segment"} <= set(series[0]["metric"])
