"""From stored windows to alerts and messages."""

import time

import pytest

from tests.support.http_stub import HttpStub
from tests.support.processes import free_port
from tests.support.site import RULE, images

LONG_AGO = 1_600_000_000


@pytest.fixture
def inbox(site):
    with HttpStub() as stub:
        hook = {"type": "webhook", "url": stub.url}
        site.configure({"notifiers": {"hook": hook}}, swap={"mode": "off"})
        yield stub


def states(site):
    return [(alert["rule"], alert["segment"], alert["state"]) for alert in site.json("alerts")]


def events(inbox):
    return [request.json()["type"] for request in inbox.requests]


def test_an_episode_is_pending_then_firing_then_resolved(site, inbox):
    for shift, state in (("night", "pending"), ("night", "firing"), ("clean", "resolved")):
        site.feed(shift, 1)
        site.run()
        assert states(site) == [("high-drift", "", state)]
    assert events(inbox) == ["alert.firing", "alert.resolved"]
    (alert,), history = site.json("alerts"), site.json("history")
    assert (alert["time"], alert["resolved_at"]) == (history[0]["time"], history[2]["time"])


def test_a_blip_leaves_no_trace(site, inbox):
    for shift in ("clean", "night", "clean"):
        site.feed(shift, 1)
    site.run()
    assert (states(site), events(inbox)) == ([], [])


def test_an_alert_says_when_where_and_what_moved(site, inbox):
    site.calibrate(day="clean")
    site.feed("clean", 1, segment="gate")
    first, last = site.feed("night", 2, segment="gate")
    site.run()
    explanation = site.json("alerts")[0]["explanation"]
    assert explanation["began"] == site.json("history")[1]["time"]
    assert explanation["cause"] == "inputs"
    assert explanation["records"] == [f"gate/{first.name} to gate/{last.name}"]
    assert list(explanation["segments"]) == ["gate"]
    text = inbox.requests[0].json()["data"]["text"]
    assert "high-drift: drift is 0.5" in text
    assert "Layers that moved most: block1.norm" in text
    assert "No model is changed" in text


def test_a_change_of_class_mix_is_told_from_a_change_of_inputs(site):
    budget = {"name": "shift", "false_alarms": "1/30d"}
    site.configure(rules=[{"name": "raw", "above": 0.02}, budget])
    site.calibrate(day="clean")
    pool = images(count=1200)
    site.put(pool.inputs[pool.labels == 5][:64])
    site.run()
    (alert,) = site.json("alerts")
    assert (alert["rule"], alert["explanation"]["cause"]) == ("raw", "class_mix")


def test_too_few_samples_resolve_nothing(site):
    site.configure(swap={"mode": "off"})
    site.feed("night", 2)
    site.put(images(count=31).inputs)
    site.run()
    assert states(site) == [("high-drift", "", "firing")]


def test_a_slow_segment_alerts_on_its_merged_windows(site):
    site.configure(swap={"mode": "off"})
    for hour in range(8):
        site.put(images("night", 8, seed=hour).inputs, segment="slow", at=LONG_AGO + 3600 * hour)
        if hour == 5:
            site.run()
            assert states(site) == [("high-drift", "slow", "pending")]
    site.run()
    assert [window["samples"] for window in site.json("history")] == [8] * 8
    assert states(site) == [("high-drift", "slow", "firing")]


def test_a_rule_may_watch_one_layer(site):
    rules = [{"name": name, "layer": f"{name}.norm", "above": 0.6} for name in ("block1", "block4")]
    site.configure(rules=rules)
    site.feed("night", 1)
    site.run()
    assert states(site) == [("block1", "", "firing")]


def test_a_budget_is_quiet_on_clean_data_and_quick_on_a_shift(site):
    site.configure(rules=[{"name": "shift", "false_alarms": "1/30d"}])
    site.calibrate(day="clean")
    site.feed("clean", 15)
    site.run()
    assert states(site) == []
    site.feed("night", 2)
    site.run()
    assert states(site) == [("shift", "", "firing")]
    site.feed("clean", 10)
    site.run()
    assert states(site) == [("shift", "", "resolved")]


def test_a_segment_may_have_its_own_baseline(site):
    site.configure(rules=[{"name": "shift", "false_alarms": "1/30d"}])
    site.calibrate(day="clean")
    cellar = images("night", 1200, seed=99).save(site.folder / "cellar.npz")
    site.cli("calibrate", cellar, "--segment", "cellar")
    for segment in ("cellar", "yard"):
        site.feed("night", 3, segment=segment)
    site.run()
    assert states(site) == [("shift", "yard", "firing")]


def test_a_missing_or_stale_baseline_is_an_alert(site):
    site.configure(rules=[{"name": "odd", "signal": "p_value", "below": 1e-4}])
    site.run()
    site.calibrate(day="clean")
    site.run()
    site.configure(drift={"metric": "cosine"})
    site.run()
    first, second = site.json("alerts")
    assert (first["rule"], first["state"]) == ("baseline-missing", "resolved")
    assert second["state"] == "firing"
    assert "is stale, so odd cannot fire" in second["summary"]


def test_a_reference_in_the_manifest_calibrates_by_itself(site):
    site.edit_model("day", reference=str(images(count=600).save(site.folder / "good.npz")))
    site.feed("night", 1)
    site.run()
    assert site.json("history")[0]["p_value"] < 1e-6


def test_a_silenced_rule_is_recorded_and_reported_when_the_silence_ends(site, inbox):
    site.run()
    site.cli("silence", "high-drift", "--until", "2h")
    site.feed("night", 2)
    site.run()
    assert (states(site), events(inbox)) == ([("high-drift", "", "firing")], [])
    site.cli("silence", "high-drift", "--until", "now")
    site.run()
    assert events(inbox) == ["alert.firing"]


def test_removing_a_rule_resolves_its_alerts(site, inbox):
    site.feed("night", 2)
    site.run()
    site.configure(rules=[])
    site.run()
    assert events(inbox) == ["alert.firing", "alert.resolved"]


def test_rules_on_the_stream_as_a_whole(site):
    site.configure(
        rules=[
            {"name": "silent", "signal": "no_data", "above": "2s"},
            {"name": "junk", "signal": "rejection_rate", "above": 0.3},
            {"name": "caught-up", "signal": "consumer_lag", "below": 1},
        ]
    )
    site.feed("clean", 1)
    site.put(b"junk", at=LONG_AGO)
    site.run()
    time.sleep(2)
    site.run()
    assert {rule for rule, _, state in states(site) if state == "firing"} == {
        "silent",
        "junk",
        "caught-up",
    }


def test_a_receiver_that_is_down_across_restarts_gets_every_message_in_order(site):
    port = free_port()
    with HttpStub() as healthy:
        notifiers = {"down": f"http://127.0.0.1:{port}", "up": healthy.url}
        hooks = {name: {"type": "webhook", "url": url} for name, url in notifiers.items()}
        site.configure({"notifiers": hooks})
        for _ in range(2):
            site.feed("night", 2)
            site.run()
    with HttpStub(port=port) as recovered:
        site.run()
    assert sorted(events(recovered)) == ["alert.firing", "alert.resolved", "swap.active"]
    assert events(recovered).index("alert.firing") < events(recovered).index("alert.resolved")
    ids = [{r.headers["webhook-id"] for r in stub.requests} for stub in (healthy, recovered)]
    assert ids[0] == ids[1]


def test_replay_shows_what_other_rules_would_have_fired(site):
    site.configure(swap={"mode": "off"})
    for shift, count in (("night", 2), ("clean", 1), ("night", 3)):
        site.feed(shift, count)
    site.run()
    stored, keys = site.json("alerts"), ("rule", "time", "fired_at", "resolved_at", "state")
    assert [[a[k] for k in keys] for a in site.json("replay")] == [
        [a[k] for k in keys] for a in stored
    ]
    site.configure(rules=[{**RULE, "for_windows": 3}])
    assert [alert["time"] for alert in site.json("replay")] == [stored[1]["time"]]
    assert site.json("alerts") == stored
