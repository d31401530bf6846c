"""The life of a swap, from the firing rule to probation and the way home."""

import json
import shutil
import time
from contextlib import closing

import numpy as np
import pytest
import safetensors.torch

from monitor.store import windows
from monitor.store.upkeep.migrate import open_database
from tests.support.http_stub import HttpStub
from tests.support.site import RULE, Site, images
from tests.support.swapping import AUTO, TO_DAY, TO_NIGHT, firing, shift


def sabotage(site, name):
    """Shuffle the classes: BatchNorm sees nothing of it, and nearly every answer is wrong."""
    path = site.manifest.with_name(f"{name}.safetensors")
    weights = safetensors.torch.load(path.read_bytes())
    for key in ("head.weight", "head.bias"):
        weights[key] = weights[key].roll(1, 0)
    safetensors.torch.save_file(weights, path)


def test_a_shift_swaps_in_the_specialist_and_publishes_it(tmp_path, database_url):
    publish = {"type": "file", "path": "active.json"}
    site = Site(tmp_path, {"database": database_url}, swap={**AUTO, "publish": publish})
    site.feed("clean", 2)
    shift(site, "night")
    (swap,) = site.json("swaps")
    assert site.decisions() == [TO_NIGHT]
    assert [model["name"] for model in swap["models"]] == ["night", "day"]
    published = json.loads((tmp_path / "active.json").read_text())
    assert (published["model"], published["generation"]) == ("night", 1)
    assert published["version"] == swap["to_version"] == site.status["model_version"]
    assert firing(site) == ["high-drift"], "only the new model's windows may resolve it"

    shift(site, "night", 3)
    assert [window["model"] for window in site.json("history")] == ["day"] * 4 + ["night"] * 3
    assert firing(site) == []
    assert site.json("swaps")[0]["steps"][-1]["text"] == "Probation passed."


def test_probation_blocks_no_later_swap_and_blames_no_model_for_new_data(site):
    for kind in ("night", "clean", "night"):
        shift(site, kind, 3)
    assert [to_model for _, to_model, _ in site.decisions()] == ["night", "day", "night"]
    assert [swap["generation"] for swap in site.json("swaps")] == [1, 2, 3]
    assert site.status["quarantined"] == {}


@pytest.mark.parametrize(
    ("swap", "state"),
    [({"cooldown": "0s"}, "recommended"), ({**AUTO, "approval": True}, "pending")],
)
def test_a_swap_may_await_approval(site, swap, state):
    site.configure(swap=swap)
    shift(site, "night")
    site.run()
    assert (site.decisions(), site.status["active_model"]) == ([("day", "night", state)], "day")
    shift(site, "night", 1)
    site.cli("approve", 1)  # though a later decision has said the same again
    site.run()
    assert (site.decisions()[-1], site.status["active_model"]) == (TO_NIGHT, "night")


def test_a_recommendation_lapses_when_its_alert_resolves(site):
    site.configure(swap={})
    shift(site, "night")
    shift(site, "clean", 1)
    assert "The alert resolved" in site.cli("approve", 1, code=2).err


def test_mode_off_decides_nothing(site):
    site.configure(swap={"mode": "off"})
    shift(site, "night")
    assert (firing(site), site.decisions()) == (["high-drift"], [])


def test_when_nothing_fits_retraining_is_asked_for_and_selection_tries_again(site):
    site.edit_model("night", accuracy=0.5)
    shift(site, "night")
    assert site.decisions() == [("day", "day", "kept")]
    assert firing(site) == ["high-drift", "retraining-needed"]
    site.edit_model("night", accuracy=0.85)
    site.run()
    assert site.decisions()[1:] == [TO_NIGHT]
    assert firing(site) == ["high-drift"]


@pytest.mark.parametrize(
    ("limit", "later"),
    [({"cooldown": "1h"}, []), ({"max_per_day": 1}, [("night", "night", "kept")])],
)
def test_swaps_are_rationed(site, limit, later):
    site.configure(swap=AUTO | limit)
    shift(site, "night")
    shift(site, "clean")
    assert site.decisions() == [TO_NIGHT, *later]


def test_a_minority_of_segments_does_not_swap_the_model_of_all(site):
    for segment, kind in (("a", "clean"), ("b", "clean"), ("c", "night")):
        shift(site, kind, segment=segment)
    assert (firing(site), site.decisions()) == (["high-drift"], [])
    shift(site, "night", segment="b")
    assert site.decisions() == [TO_NIGHT]


def test_windows_far_behind_the_source_select_nothing(site):
    site.feed("night", 2, at=time.time() - 7200)
    site.put(images(count=1).inputs, at=time.time())
    site.run()
    assert (firing(site), site.decisions()) == (["high-drift"], [])


def test_inputs_that_are_gone_are_the_recorded_outcome(site):
    site.configure(swap={"mode": "off"})
    for file in shift(site, "night"):
        file.unlink()
    site.configure(swap=AUTO)
    site.run()
    (swap,) = site.json("swaps")
    assert swap["state"] == "kept"
    assert "gone from the source" in swap["reason"]


@pytest.mark.parametrize(("then", "state"), [("night", "active"), ("clean", "kept")])
def test_shadow_scoring_waits_for_fresh_windows(site, then, state):
    site.configure(swap={**AUTO, "shadow_windows": 2})
    shift(site, "night")
    shift(site, "night", 1)
    assert site.decisions() == [("day", "night", "pending")]
    shift(site, then, 1)
    assert site.decisions() == [("day", "night", state)]


def test_labels_fail_a_probation_and_the_model_is_rolled_back_and_quarantined(site):
    sabotage(site, "night")
    site.configure(labels={})

    def labelled_night(names):
        batches = {name: images("night", seed=seed) for seed, name in enumerate(names)}
        for name, batch in batches.items():
            site.put(batch.inputs, name=name)
        site.run()
        lines = [f"{name},{label}" for name, batch in batches.items() for label in batch.labels]
        (site.folder / "labels.csv").write_text("\n".join(["id,label", *lines]))
        site.cli("label", site.folder / "labels.csv")
        site.run()

    labelled_night(["a", "b"])
    assert site.decisions() == [TO_NIGHT]
    labelled_night(["c", "d", "e"])
    assert site.decisions() == [("day", "night", "rolled_back"), TO_DAY]
    assert "labels show" in site.json("swaps")[1]["reason"]
    shift(site, "night")
    last = site.json("swaps")[-1]
    assert last["state"] == "kept"
    assert "quarantined" in last["reason"]


def test_guarded_selection_refuses_the_model_that_lowest_drift_would_take(site):
    sabotage(site, "night")
    site.calibrate(day="clean", night="night")
    shift(site, "night")
    assert site.decisions() == [("day", "day", "kept")]


@pytest.mark.parametrize("kinds", [["record"], ["picked", "sample"]])
def test_late_labels_of_earlier_windows_overrule_soft_labels_unless_they_were_picked(site, kinds):
    sabotage(site, "night")
    site.calibrate(day="clean", night="night")
    site.configure(labels={}, swap={**AUTO, "max_samples": 64})
    batches = [images("night", seed=seed) for seed in range(3)]
    for name, batch in zip("abc", batches, strict=True):
        site.put(batch.inputs, name=name)
    site.run()
    with closing(open_database(f"sqlite:///{site.folder}/monitor.db")) as db, db.read() as tx:
        offset = windows.by_id(tx, [1])[0].first.offset

    changed = (batches[0].labels + 1) % 10  # as the sabotaged model has them
    for kind in kinds:
        ids = ["a" if kind == "record" else f"{kind}:1:{offset}:{row}" for row in range(64)]
        lines = [f"{id},{label}" for id, label in zip(ids, changed, strict=True)]
        (site.folder / "labels.csv").write_text("\n".join(["id,label", *lines]))
        site.cli("label", site.folder / "labels.csv")
        site.run()
        site.cli("select")
        site.run()
    assert site.decisions() == [*[("day", "day", "kept")] * len(kinds), TO_NIGHT]


def test_the_stream_returns_home_though_no_rule_fires(site):
    site.configure(rules=[{**RULE, "above": 0.3}])
    shift(site, "night")
    site.configure(rules=[{**RULE, "above": 1e6}])
    shift(site, "night", 3)
    assert site.decisions() == [TO_NIGHT]
    shift(site, "clean", 3)
    assert site.decisions() == [TO_NIGHT, TO_DAY]
    assert site.json("swaps")[1]["trigger"] == "home"


@pytest.mark.slow
def test_a_borderline_stream_does_not_flap(site):
    def dusk(brightness):
        return (images().inputs * brightness).astype(np.uint8)

    def winner(brightness):
        np.save(site.folder / "dusk.npy", dusk(brightness))
        return site.json("rank", site.folder / "dusk.npy")[0]["models"][0]["name"]

    dark, light = 0.12, 1.0
    for _ in range(8):
        middle = (dark + light) / 2
        dark, light = (middle, light) if winner(middle) == "night" else (dark, middle)
    for brightness in (dark, light) * 3:
        site.put(dusk(brightness))
        site.put(dusk(brightness))
        site.run()
    leaders = {swap["models"][0]["name"] for swap in site.json("swaps")}
    assert leaders == {"day", "night"}, "the stream should be on the border"
    assert site.status["generation"] == 0


def test_replacing_the_active_weights_is_a_recorded_swap(site):
    shift(site, "clean", 1)
    shutil.copy(
        site.manifest.with_name("night.safetensors"), site.manifest.with_name("day.safetensors")
    )
    shift(site, "night", 1)
    (swap,), (before, after) = site.json("swaps"), site.json("history")
    assert site.decisions() == [("day", "day", "active")]
    assert (before["model_version"], after["model_version"]) == (
        swap["from_version"],
        swap["to_version"],
    )
    assert after["drift"] < 0.05


def test_the_config_names_the_model_until_the_first_swap(site):
    site.run()
    site.configure(model="night")
    shift(site, "night", 1)
    assert (site.status["active_model"], site.decisions()) == ("night", [TO_NIGHT])
    shift(site, "clean")
    site.run()
    assert site.status["active_model"] == "day"


def test_an_operator_can_swap_roll_back_pin_and_ask_for_a_selection(site):
    site.configure(rules=[])
    shift(site, "night")
    assert "no swap to roll back" in site.cli("rollback", code=2).err
    assert "did you mean night?" in site.cli("swap", "nigt", code=2).err
    site.cli("select")
    site.run()
    site.cli("rollback")
    site.run()
    assert site.decisions() == [("day", "night", "rolled_back"), TO_DAY]

    site.cli("pin", "night")
    site.configure(rules=[RULE])
    site.run()
    shift(site, "clean")
    assert (site.status["active_model"], site.status["quarantined"]) == ("night", {})
    assert "unpin it first" in site.cli("swap", "day", code=2).err
    site.cli("unpin")
    site.run()
    assert site.status["active_model"] == "day"


@pytest.mark.parametrize(("status", "cause"), [(422, "refused"), (503, "did not switch")])
def test_a_failing_target_leaves_the_old_model_active_and_alerts(site, status, cause):
    with HttpStub(lambda request: (status if request.json()["model"] == "night" else 200,)) as hook:
        site.configure(
            swap={"mode": "auto", "target": {"type": "http", "url": hook.url, "timeout": "1s"}}
        )
        shift(site, "night")
    assert (site.decisions(), site.status["active_model"]) == ([("day", "night", "failed")], "day")
    assert cause in site.json("alerts")[-1]["summary"]
    assert firing(site) == ["high-drift", "swap-failed"]
    told = [(request.json()["model"], request.json()["generation"]) for request in hook.requests]
    assert (told[0], told[-1]) == (("night", 1), ("day", 2))


def test_a_stored_swap_is_made_before_reading_even_if_the_old_model_is_gone(site):
    site.run()
    site.cli("swap", "night")
    site.manifest.with_name("day.safetensors").unlink()
    shift(site, "night")
    assert ([w["model"] for w in site.json("history")], firing(site)) == (["night"] * 2, [])


def test_too_few_remaining_inputs_justify_no_swap(site):
    site.configure(window={"samples": 256}, swap={"mode": "off"})
    for file in shift(site, "night", 8)[:-1]:
        file.unlink()
    site.configure(swap=AUTO)
    site.run()
    assert site.decisions() == [("day", "day", "kept")]


def test_only_the_latest_failed_swap_waits_for_a_dead_target(site):
    with HttpStub(lambda request: (422,)) as hook:
        site.configure(swap={**AUTO, "target": {"type": "http", "url": hook.url}})
        for _ in range(3):
            shift(site, "night")
    assert [swap["phase"] for swap in site.json("swaps")] == ["done", "done", "reverting"]


def test_a_shift_that_begins_inside_a_window_still_finds_its_specialist(site):
    site.put(images(count=32).inputs)
    site.put(images("night", 96).inputs)
    site.run()
    assert (site.decisions(), firing(site)) == ([TO_NIGHT], ["high-drift"])
