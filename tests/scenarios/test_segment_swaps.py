"""A model for each segment, as an operator meets it."""

import json
from unittest import mock

import numpy as np
import pytest

from monitor.controller.tasks import answers
from monitor.models.zoo import Zoo
from tests.support.http_stub import HttpStub
from tests.support.site import RULE, WINDOW, images
from tests.support.swapping import AUTO, add_specialist, firing, follow_advice, messages

CAMERAS = ("door", "till", "yard", "dock", "gate")
OWN = {**AUTO, "per_segment": True}


def play(site, windows=2, cameras=CAMERAS, **shifts):
    for _ in range(windows):
        for camera in cameras:
            site.feed(shifts.get(camera, "clean"), 1, segment=camera)
    site.run()


def swaps(site):
    return [(s["to_model"], s["segments"], s["state"]) for s in site.json("swaps")]


def models(site):
    status = site.status
    return status["active_model"], status["segment_models"]


@pytest.fixture
def comparisons():
    with mock.patch.object(answers, "compare", wraps=answers.compare) as compare:
        yield compare


@pytest.mark.parametrize("mode", ["auto", "recommend"])
def test_two_cameras_get_their_own_models_and_return_while_the_others_see_nothing(site, mode):
    add_specialist(site, "fog")
    slow = {"name": "slow", "above": 0.0, "for_windows": 8}
    publish = {"type": "file", "path": "active.json"}
    site.configure(swap={**OWN, "mode": mode, "publish": publish}, rules=[RULE, slow])
    site.put(images(count=WINDOW // 2).inputs, segment="yard")
    with mock.patch("monitor.worker.windowing.WindowFiller.close_all"):  # as a daemon would not
        play(site, door="night", till="fog")
        for _ in range(2):
            follow_advice(site)
        assert models(site) == ("day", {"door": "night", "till": "fog"})
        published = json.loads((site.folder / "active.json").read_text())
        assert (published["model"], published["generation"]) == ("day", 2)

        play(site, 3, door="night", till="fog")
        assert firing(site) == []
        assert {swap["phase"] for swap in site.json("swaps")} == {"done"}
        play(site, 3)
        for _ in range(2):
            follow_advice(site)
    assert models(site) == ("day", {})
    assert {tuple(segments) for _, segments, _ in swaps(site)} == {("door",), ("till",)}
    others = [w for w in site.json("history") if w["segment"] not in ("door", "till")]
    assert {(w["model"], w["generation"], w["samples"]) for w in others} == {("day", 0, WINDOW)}
    streaks = [a["segment"] for a in site.json("alerts") if a["rule"] == "slow" and a["fired_at"]]
    assert sorted(streaks) == ["dock", "gate", "yard"]
    assert [a["segment"] for a in site.json("replay") if a["rule"] == "slow"] == streaks


def test_cameras_that_shift_alike_share_a_decision_and_a_later_one_joins_it(site, comparisons):
    cameras = (*CAMERAS, "lane", "roof")
    with HttpStub() as hook:
        notifiers = {"hook": {"type": "webhook", "url": hook.url}}
        site.configure({"notifiers": notifiers}, swap={**OWN, "probation_windows": 0})
        play(site, 2, cameras, door="night", till="night")
        play(site, 2, cameras, door="night", till="night", yard="night")
        assert swaps(site) == [("night", ["door", "till"], "active"), ("night", ["yard"], "active")]
        assert sum(not call.kwargs.get("only") for call in comparisons.call_args_list) == 1
        (told,) = messages(hook, "swap.active")
        assert told["title"] == "cameras: swapped from day to night for door and till"

    site.cli("rollback")
    site.run()
    assert models(site) == ("day", {})
    assert [state for *_, state in swaps(site)] == ["rolled_back", "rolled_back", "active"]
    assert sorted(site.status["segment_quarantines"]) == ["door", "till", "yard"]
    play(site, 2, cameras, door="night", dock="night")
    assert models(site) == ("day", {"dock": "night"})


def test_a_camera_does_not_share_a_decision_that_anothers_quarantine_shaped(site):
    site.configure(swap={**OWN, "probation_windows": 0})
    play(site, 2, CAMERAS[:3], door="night")
    site.cli("rollback")
    site.run()
    play(site, 2, ["door"], door="night")
    assert swaps(site)[-1] == ("day", ["door"], "kept")
    site.configure(swap={**OWN, "probation_windows": 0, "cooldown": "1h"})
    play(site, 2, ["till"], till="night")
    assert models(site) == ("day", {"till": "night"})


def test_a_recommendation_follows_its_segments_and_is_told_once(site, comparisons):
    with HttpStub() as hook:
        notifiers = {"hook": {"type": "webhook", "url": hook.url}}
        site.configure({"notifiers": notifiers}, swap={"per_segment": True})
        play(site, door="night")
        play(site, door="night", till="night")
        assert swaps(site) == [("night", ["door", "till"], "recommended")]
        assert "for door and till waits for approval" in site.status["next_step"]
        play(site, 3, till="night")
        assert swaps(site) == [("night", ["till"], "recommended")]
        assert (comparisons.call_count, len(messages(hook, "swap.recommended"))) == (1, 1)
    follow_advice(site)
    assert models(site) == ("day", {"till": "night"})


def test_the_model_of_most_segments_becomes_the_default_and_the_rest_keep_theirs(site):
    site.configure(swap=OWN)
    dusk = dict.fromkeys(CAMERAS[:3], "night")
    play(site, **dusk)
    assert models(site) == ("night", {"dock": "day", "gate": "day"})
    play(site, 1, **dusk)
    assert {w["generation"] for w in site.json("history", "--segment", "dock")} == {0}
    play(site, 3)
    assert models(site) == ("day", {})


def test_a_stream_without_segments_swaps_as_a_whole(site):
    site.configure(swap=OWN)
    play(site, 2, [""], **{"": "night"})
    assert (swaps(site), models(site)) == ([("night", None, "active")], ("night", {}))


def test_a_shadow_and_a_failed_probation_concern_only_their_segment(site):
    site.configure(swap={**OWN, "shadow_windows": 1, "return_home": False})
    play(site, 2, CAMERAS[:3], door="night")
    assert swaps(site) == [("night", ["door"], "pending")]
    play(site, 1, CAMERAS[1:3])
    assert models(site) == ("day", {})
    play(site, 1, ["door"], door="night")
    assert models(site) == ("day", {"door": "night"})
    site.configure(rules=[])
    play(site, 3, ["door"])
    assert swaps(site) == [("night", ["door"], "rolled_back"), ("day", ["door"], "active")]


def test_files_are_gated_by_the_model_that_serves_their_segment(site):
    site.configure(swap=OWN)
    play(site, cameras=CAMERAS[:3], door="night")
    dark = images("night", 2 * WINDOW).save(site.folder / "dark.npz")
    site.cli("score", dark, "--gate", "--segment", "door")
    known = site.cli("score", dark, "--gate", "--segment", "till", code=3)
    misspelt = site.cli("score", dark, "--gate", "--segment", "dor", code=3)
    assert ["has sent nothing" in run.err for run in (known, misspelt)] == [False, True]


def test_operators_act_on_one_segment(site):
    add_specialist(site, "fog")
    site.configure(swap=OWN)
    play(site, 1)
    site.cli("pin", "--segment", "door")
    play(site, door="night", till="night", yard="night")
    assert models(site) == ("day", {"till": "night", "yard": "night"})
    assert "drift-monitor unpin --segment=door" in site.status["next_step"]
    assert "segment door is pinned" in site.cli("swap", "fog", "--segment", "door", code=2).err
    assert "did you mean till?" in site.cli("rollback", "--segment", "tilt", code=2).err

    site.cli("rollback", "--segment", "till", "--generation", 0, code=2)
    site.cli("rollback", "--segment", "till", "--generation", 1)
    site.run()
    assert swaps(site) == [("night", ["till", "yard"], "active"), ("day", ["till"], "active")]
    site.cli("pin", "fog", "--segment", "dock", "--generation", 0)
    site.run()
    assert models(site) == ("day", {"dock": "fog", "yard": "night"})
    assert site.status["pinned_segments"] == ["dock", "door"]
    assert "fog serves dock" in site.cli("status").out

    site.cli("swap", "day")
    site.run()
    assert models(site) == ("day", {"dock": "fog"})
    site.cli("select", "--segment", "gate")
    site.cli("unpin", "--segment", "door")
    site.run()
    assert set(map(str, swaps(site)[-2:])) == {
        str(("day", ["gate"], "kept")),
        str(("night", ["door"], "active")),
    }


def test_limits_bound_the_models_in_use_and_each_segments_swaps(site):
    add_specialist(site, "fog")
    site.configure(swap={**OWN, "max_models_in_use": 2, "max_per_day": 1, "probation_windows": 0})
    play(site, door="night")
    play(site, door="night", till="fog")
    assert "the limit of 2 models in use is reached" in site.json("swaps")[-1]["reason"]
    assert "max_models_in_use" in site.cli("swap", "fog", "--segment", "till", code=2).err
    play(site, 2, ["door", "yard"], yard="night")
    assert models(site) == ("day", {"door": "night", "yard": "night"})
    reasons = [swap["reason"] for swap in site.json("swaps") if swap["segments"] == ["door"]]
    assert "the limit of 1 swaps a day is reached" in reasons[-1]


def test_retraining_is_advised_for_the_segment_that_nothing_fits(site):
    site.configure(swap=OWN)
    site.calibrate(day="clean")
    play(site, door="negative", till="night")
    assert models(site) == ("day", {"till": "night"})

    def advised():
        alerts = (alert for alert in site.json("alerts") if alert["state"] == "firing")
        return [alert["segment"] for alert in alerts if alert["rule"] == "retraining-needed"]

    assert advised() == ["door"]
    play(site, 3, till="night")
    assert advised() == []


@pytest.mark.parametrize("change", ["retired", "switched off"])
def test_segments_that_may_have_no_model_of_their_own_go_back_to_the_default(site, change):
    site.configure(swap=OWN)
    play(site, 2, CAMERAS[:3], door="night")
    if change == "retired":
        site.cli("retire", "door")
        site.run()
    else:
        site.configure(swap={**AUTO, "mode": "off"})
    site.run()
    assert (models(site), swaps(site)[-1]) == (("day", {}), ("day", ["door"], "active"))


def test_new_weights_of_a_segments_model_are_a_swap_for_its_segments(site):
    add_specialist(site, "fog")
    site.configure(swap={**OWN, "return_home": False, "probation_windows": 0})
    play(site, 2, CAMERAS[:3], door="night")
    site.edit_model("night", weights="fog.safetensors")
    play(site, 1, CAMERAS[:3], door="fog")
    last, window = site.json("swaps")[-1], site.json("history", "--segment", "door")[-1]
    assert (last["trigger"], last["segments"], last["state"]) == ("weights", ["door"], "active")
    assert (window["model_version"], window["generation"]) == (last["to_version"], 2)


def test_models_in_use_are_loaded_once_however_few_may_be_cached(site):
    add_specialist(site, "fog")
    site.configure(swap={**OWN, "return_home": False, "probation_windows": 0})
    play(site, door="night", till="fog")
    site.configure(compute={"max_loaded_models": 1}, estimate={"enabled": False})
    shifts = {"door": "night", "till": "fog", "yard": "clean"}
    for seed in range(8):
        for camera, shift in shifts.items():
            site.put(images(shift, WINDOW // 4, seed).inputs, segment=camera)
    with mock.patch.object(Zoo, "_open", autospec=True, side_effect=Zoo._open) as opened:
        site.run()
    assert opened.call_count <= 2 * len(shifts)  # the reference of each is looked for too
    last = site.json("history")[-6:]
    assert {w["segment"]: w["model"] for w in last} == {**shifts, "yard": "day"}
    assert np.max([w["drift"] for w in last]) < RULE["above"]


def test_a_camera_that_no_model_fits_is_healed_while_its_neighbours_stay(site):
    site.manifest.write_text(site.manifest.read_text().split("\n  night:")[0])
    site.configure(swap={**OWN, "adapt": {"output": "adapted"}}, window={"samples": 4 * WINDOW})
    site.calibrate(day="clean")
    play(site, 8, CAMERAS[:3], door="fog")
    default, own = models(site)
    assert (default, list(own)) == ("day", ["door"])
    assert own["door"].startswith("day-adapted-")
    (fault,) = (alert for alert in site.json("alerts") if alert["rule"] == "model-adapted")
    assert "the inputs of door still differ" in fault["summary"]


@pytest.mark.parametrize("target", ["triton", "kserve", "mlflow"])
def test_a_target_that_cannot_route_by_segment_is_a_config_error(site, target):
    url = "http://127.0.0.1:1"
    keys = {
        "triton": {"urls": [url], "model": "m"},
        "kserve": {"name": "m", "namespace": "n"},
        "mlflow": {"url": url, "model": "m", "alias": "a"},
    }
    site.configure(swap={**OWN, "target": {"type": target, **keys[target]}})
    assert "use an `http` or `command` target" in site.cli("check", code=2).err
