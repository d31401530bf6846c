"""An alert's examples, read again from a real source and run through a real model."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import yaml

from monitor.demo.data import CLASSES
from monitor.domain.alerts import Builtin
from monitor.domain.errors import ModelError
from monitor.examples import episodes
from monitor.runtime.clock import utc_now
from monitor.store import alerts
from monitor.store.charts import galleries
from tests.support.incidents import ADVISED, Cameras, alert_id, api_of, context_of_site
from tests.support.records import pixels_of
from tests.support.site import images


@pytest.fixture
def cameras(site):
    site.configure(swap={"mode": "off"})
    site.edit_model("day", classes=list(CLASSES))
    cameras = Cameras(site)
    cameras.send("clean", 3)
    cameras.send("clean", 1, "door")
    return cameras


def ids(examples):
    return [each["id"] for each in examples]


def test_an_alert_shows_its_shifted_samples_beside_the_segments_earlier_ones(site, cameras):
    cameras.send("night", 4)
    site.run()
    with api_of(site) as api:
        gallery = api.get(f"alerts/{alert_id(site)}/examples")
        window = api.get("windows", segment="till")["items"][0]
        of_window = api.get(f"windows/{window['id']}/examples")

    for found in (gallery, of_window):
        assert list(map(cameras.shift, ids(found["shifted"]))) == ["night"] * 12
        assert list(map(cameras.shift, ids(found["before"]))) == ["clean"] * 12
        assert {each["segment"] for each in found["shifted"] + found["before"]} == {"till"}
    assert {each["record"] for each in of_window["shifted"]} == {"till/00008.npy"}
    for each in gallery["shifted"] + gallery["before"]:
        assert np.array_equal(pixels_of(each["image"]), cameras.pixels(each["id"])[0])
    right = [each["prediction"] == CLASSES[cameras.label(each["id"])] for each in gallery["before"]]
    assert sum(right) >= 8
    assert (gallery["model"], gallery["missing"], gallery["kept"]) == ("day", None, False)
    assert b"data:image" not in (site.folder / "monitor.db").read_bytes()


def test_the_few_corrupted_samples_of_a_window_come_first(site, cameras):
    cameras.send("fog", share=1 / 8)
    site.run()
    with api_of(site) as api:
        peak = api.get("windows/peak")
        shifted = api.get(f"windows/{peak['id']}/examples")["shifted"]
    assert list(map(cameras.shift, ids(shifted[:8]))).count("fog") >= 7


def test_an_episode_runs_from_the_first_shifted_window_to_the_last(site, cameras):
    cameras.send("night", 2)
    site.run()
    cameras.send("night", 18)
    cameras.send("clean", 2)
    site.run()
    with api_of(site) as api:
        episode = api.get(f"alerts/{alert_id(site)}/episode")
        queue = api.get(f"alerts/{alert_id(site)}/unlabelled")["items"]
    assert [episode[key] for key in ("windows", "samples", "first", "last")] == [
        *(20, 20 * 64, "till/00005.npy", "till/00024.npy")
    ]
    assert set(map(cameras.shift, ids(queue))) == {"night"}
    assert len({each["record"] for each in queue}) >= 12


def test_advice_to_retrain_for_a_segment_has_that_segments_episode(site, cameras):
    for segment in ("till", "door"):
        cameras.send("night", 2, segment)
        site.run()
    with context_of_site(site) as context, context.database.read() as tx:
        settings, last = context.stream("cameras")[1], alerts.find(tx, alert_id(site))
        advice = replace(
            last, id=99, rule=Builtin.RETRAINING_NEEDED, time=utc_now(), explanation={}
        )
        for named, shown in [("till", "till"), ("door", "door"), ("", "door")]:
            assert episodes.of_alert(tx, settings, replace(advice, segment=named)).segment == shown


def test_what_is_gone_is_said_and_kept_thumbnails_stand_in_until_they_expire(
    site, cameras, monkeypatch
):
    def gallery(id):
        with api_of(site) as api:
            return api.get(f"alerts/{id}/examples")

    monkeypatch.setattr(galleries, "MAX_GALLERIES", 1)
    site.configure(keep_examples=True)
    cameras.send("night", 2)
    site.run()
    first = alert_id(site)
    cameras.send("night", 2, "door")
    site.run()
    second, fresh = alert_id(site), gallery(alert_id(site))
    for path, *_ in cameras.sent:
        path.unlink()

    assert gallery(second) == fresh | {"kept": True}
    assert "source no longer has" in gallery(first)["missing"]
    site.configure(top={"retention": {"examples": "0.001s"}})
    for _ in range(2):
        site.run()
        assert gallery(second)["shifted"] == []


def test_labels_narrow_the_interval_and_score_the_fix_without_ids_or_a_setting(site, cameras):
    site.configure(swap=ADVISED, records={"id": "none"})
    site.calibrate(day="clean")
    cameras.send("night", 4)
    site.run()
    path = f"alerts/{alert_id(site)}"
    with api_of(site) as api:
        queue, widths = ids(api.get(f"{path}/unlabelled")["items"]), []
        for some in (queue[:6], queue[6:]):
            assert api.label({id: cameras.label(id) for id in some}).status_code == 200
            episode = api.get(f"{path}/episode")
            widths.append(
                episode["served"]["accuracy"]["high"] - episode["served"]["accuracy"]["low"]
            )
        assert not set(queue) & set(ids(api.get(f"{path}/unlabelled")["items"]))
        assert api.label({queue[0]: 10}).json()["detail"].endswith("they are 0 to 9")
        assert api.label({"sample:1:99:0": 1}).status_code == 404
    with api_of(site) as restarted:
        assert restarted.get(f"{path}/episode") == episode

    served, proposed = episode["served"], episode["proposed"]
    assert widths[1] < widths[0]
    assert (served["samples"], proposed["samples"], episode["labelled"]) == (48, 48, 48)
    assert proposed["accuracy"]["low"] > served["accuracy"]["high"]
    assert episode["decision"]["id"] == site.status["awaiting_approval"]


def test_labels_count_again_once_a_model_that_failed_is_back(site, cameras):
    cameras.send("night", 2)
    site.run()
    path = f"alerts/{alert_id(site)}"
    with api_of(site) as api:
        queue = ids(api.get(f"{path}/unlabelled")["items"])
        api.label({id: cameras.label(id) for id in queue[:6]})
    with api_of(site) as api:
        with mock.patch("monitor.examples.survey.examine", side_effect=ModelError("no memory")):
            assert api.get(f"{path}/episode")["served"]["samples"] == 0
        assert api.get(f"{path}/episode")["served"]["samples"] == 6


def test_the_records_own_labels_say_how_much_an_episode_hurts(site, cameras):
    for seed in range(2):
        images("night", seed=seed).save(site.spool / "till" / f"labelled-{seed}.npz")
    site.run()
    with api_of(site) as api:
        served = api.get(f"alerts/{alert_id(site)}/episode")["served"]
        windows = api.get("windows", segment="till", limit=2)["items"]
    right = sum(window["signals"]["accuracy"] * window["samples"] for window in windows)
    assert (served["right"], served["samples"]) == (round(right), 128)


def test_examples_outlive_their_model_and_an_alert_on_health_has_none(site, cameras):
    cameras.send("night", 2)
    site.run()
    zoo = site.manifest.parent
    (zoo / "night.safetensors").replace(zoo / "day.safetensors")
    with api_of(site) as api:
        shifted = api.get(f"alerts/{alert_id(site)}/examples")["shifted"]
    assert {(bool(each["image"]), each["prediction"]) for each in shifted} == {(True, None)}

    site.configure(rules=[{"name": "quiet", "signal": "no_data", "above": "0.001s"}])
    site.edit_model("night", weights="day.safetensors")
    site.run()
    with api_of(site) as api:
        assert api.get(f"alerts/{alert_id(site, 'quiet')}/episode") is None
        assert (
            "not about the inputs"
            in api.get(f"alerts/{alert_id(site, 'quiet')}/examples")["missing"]
        )


def test_samples_can_be_labelled_after_their_model_has_left_the_zoo(site, cameras):
    cameras.send("night", 2)
    site.run()
    id = alert_id(site)
    site.edit_model("night", classes=list(CLASSES))
    manifest = yaml.safe_load(site.manifest.read_text())
    del manifest["models"]["day"]
    site.manifest.write_text(yaml.safe_dump(manifest))
    site.configure(model="night")
    with api_of(site) as api:
        queue = api.get(f"alerts/{id}/unlabelled")
        assert (queue["classes"], queue["missing"]) == (list(CLASSES), None)
        assert api.label({queue["items"][0]["id"]: 10}).json()["detail"].endswith("0 to 9")
