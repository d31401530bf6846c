"""Whom a swap answers for, when advice lapses, and why nothing happens, in both modes."""

import os
import time

import pytest

from tests.support.http_stub import HttpStub
from tests.support.site import RULE, images
from tests.support.swapping import TO_DAY, TO_NIGHT, firing, follow_advice, messages, shift


@pytest.fixture(params=[pytest.param("auto", marks=pytest.mark.slow), "recommend"])
def swap(request, site):
    site.configure(swap={"mode": request.param, "cooldown": "0s"})
    return site.stream["swap"]


@pytest.fixture
def hook(site):
    with HttpStub() as stub:
        site.configure({"notifiers": {"hook": {"type": "webhook", "url": stub.url}}})
        yield stub


def chosen(site):
    return [to_model for _, to_model, state in site.decisions() if state != "kept"]


def swap_to_night(site):
    shift(site, "night")
    follow_advice(site)
    assert site.status["active_model"] == "night"


def test_one_dark_camera_of_two_swaps_nothing_and_the_alert_says_why(site, swap, hook):
    for _ in range(3):
        site.feed("clean", 1, segment="door")
        shift(site, "night", 1, segment="till")
    shift(site, "night", 1, segment="till")
    assert (firing(site), chosen(site)) == (["high-drift"], [])
    assert "50% of the traffic" in messages(hook, "alert.firing")[0]["text"]
    assert "57% of the traffic" in site.status["next_step"]


def test_a_firing_majority_does_not_swap_unless_the_whole_gains(site, swap):
    site.calibrate(day="clean", night="night")
    site.feed("clean", 3, segment="door")
    dusk = [
        site.put((images(seed=seed).inputs * 0.26).astype("uint8"), segment="till")
        for seed in range(5)
    ]
    assert site.json("rank", *dusk[-2:])[0]["choice"] == "night", "alone, it would have its way"
    site.run()
    assert site.decisions() == [("day", "day", "kept")]


def test_a_specialist_for_most_of_the_traffic_stays_though_the_rest_fires(site, swap):
    for _ in range(4):
        site.feed("clean", 1, segment="door")
        for segment in ("till", "yard", "gate"):
            site.feed("night", 1, segment=segment)
        site.run()
        follow_advice(site)
    assert chosen(site) == ["night"]
    assert site.status["active_model"] == "night"


@pytest.mark.parametrize("how", ["long ago", "many windows ago"])
def test_segments_that_have_stopped_have_no_say(site, swap, how):
    site.configure(swap={"mode": "off"})
    then = {"at": time.time() - 3600} if how == "long ago" else {}
    site.feed("clean", 1, segment="live", **then)
    for number in range(6):
        site.feed("night", 3, segment=f"gone-{number}", **then)
    site.run()
    site.configure(swap=swap)
    site.feed("clean", 0 if then else 4, segment="live")
    shift(site, "noise", segment="live")
    (decision,) = site.json("swaps")
    assert decision["to_model"] == "day"
    drifts = {model["name"]: model["drift"] for model in decision["models"]}
    noisy = site.json("history", "--segment", "live")[-1]
    assert drifts["day"] == pytest.approx(noisy["drift"], rel=0.2), "only the noise is scored"


def test_a_producer_whose_clock_is_slow_has_its_say(site, swap):
    shift(site, "clean", 1, segment="punctual")
    shift(site, "night", 4, segment="slow", at=time.time() - 7200)
    assert chosen(site) == ["night"]


def test_a_swap_that_the_data_has_left_is_undone_and_not_blamed(site, swap):
    site.configure(rules=[{**RULE, "above": 0.3}], swap={**swap, "cooldown": "1h"})
    swap_to_night(site)
    shift(site, "clean", 3)
    follow_advice(site)
    assert site.decisions() == [("day", "night", "rolled_back"), TO_DAY]
    assert site.status["quarantined"] == {}


def test_a_recommendation_confirmed_in_shadow_stands_and_is_told_once(site, swap, hook):
    site.configure(swap={**swap, "shadow_windows": 1, "approval": True})
    for windows in (2, 1, 1, 1):
        shift(site, "night", windows)
    assert [each["phase"] for each in site.json("swaps")] == ["approval"]
    assert len(messages(hook, "swap.recommended") + messages(hook, "swap.pending")) == 1
    site.cli("approve", 1)
    site.run()
    assert site.decisions() == [TO_NIGHT]


def test_a_probation_without_inputs_waits_and_ends_inconclusive(site, swap, hook):
    site.configure(swap={**swap, "probation_windows": 1})
    swap_to_night(site)
    phases = []
    for _ in range(3):
        site.configure(swap={**swap, "probation_windows": 64})
        for file in shift(site, "night", 1):
            file.unlink()
        site.configure(swap={**swap, "probation_windows": 1})
        site.run()
        phases.append(site.json("swaps")[0]["phase"])
    assert phases == ["probation", "probation", "done"]
    assert "inconclusive" in site.json("swaps")[0]["steps"][-1]["text"]
    assert len(messages(hook, "swap.inconclusive")) == 1


def test_advice_to_return_home_lapses_when_the_shift_comes_back(site, swap):
    site.configure(swap={**swap, "approval": True, "probation_windows": 0})
    swap_to_night(site)
    site.configure(rules=[{**RULE, "above": 1e6}])
    shift(site, "clean", 3)
    assert site.status["awaiting_approval"] == 2
    shift(site, "night", 3)
    assert "the data changed" in site.cli("approve", 2, code=2).err.lower()


def test_a_selection_that_keeps_the_model_starts_no_cooldown(site, swap):
    site.configure(swap={**swap, "cooldown": "1h"})
    shift(site, "clean", 1)
    site.cli("select")
    site.run()
    shift(site, "night")
    assert [to_model for _, to_model, _ in site.decisions()] == ["day", "night"]


def test_a_pin_and_a_cooldown_are_given_as_reasons(site, swap, hook):
    site.configure(swap={**swap, "cooldown": "1h"})
    site.edit_model("night", accuracy=0.5)
    site.run()
    assert site.status["next_step"] is None
    site.cli("pin")
    shift(site, "night")
    assert "day is pinned" in messages(hook, "alert.firing")[0]["text"]
    assert "day is pinned" in site.cli("status").out
    site.cli("unpin")
    site.run()
    assert "under the floor" in site.status["next_step"]
    assert "cooldown" in site.status["next_step"]


def test_a_zoo_of_one_model_promises_no_swap(site, swap, hook):
    manifest = site.manifest.read_text()
    site.manifest.write_text(manifest[: manifest.index("  night:")])
    shift(site, "night")
    assert "the zoo has none but day" in messages(hook, "alert.firing")[0]["text"]


def test_a_model_that_cannot_be_read_is_no_reason_to_retrain(site, swap):
    weights = site.manifest.with_name("night.safetensors")
    aside = weights.rename(site.folder / "aside")
    shift(site, "night")
    assert firing(site) == ["high-drift", "model-unreadable"]
    aside.rename(weights)
    site.run()
    assert (firing(site), chosen(site)) == (["high-drift"], ["night"])


def test_weights_that_hang_are_given_up_on(site):
    site.configure(compute={"load_timeout": "1s"})
    weights = site.manifest.with_name("night.safetensors")
    weights.unlink()
    os.mkfifo(weights)
    shift(site, "night")
    assert firing(site) == ["high-drift", "model-unreadable"]


@pytest.mark.parametrize("action", ["rollback", "pin", "unpin", "select", "swap day"])
def test_an_action_on_a_generation_that_has_passed_is_refused(site, action):
    swap_to_night(site)
    refusal = site.cli(*action.split(), "--generation", 0, code=2).err
    assert "from generation 0 to 1" in refusal
    site.cli(*action.split(), "--generation", 1)
