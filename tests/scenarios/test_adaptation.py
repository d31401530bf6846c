"""A zoo of one model heals itself, and the derived model takes the road of any other."""

import csv
import json
import re
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml
from PIL import Image

from monitor.demo import data, nets
from monitor.follower import from_zoo
from monitor.models.version import version_of
from monitor.serving.file import read_swap
from tests.support.http_stub import HttpStub
from tests.support.site import images
from tests.support.swapping import firing, follow_advice, shift

SWAP = {
    "mode": "auto",
    "cooldown": "0s",
    "adapt": {"output": "adapted"},
    "publish": {"type": "file", "path": "active.json"},
}


@pytest.fixture
def site(site):
    manifest = yaml.safe_load(site.manifest.read_text())
    del manifest["models"]["night"]
    site.manifest.write_text(yaml.safe_dump(manifest))
    site.configure(swap=SWAP, window={"samples": 64})
    return site


def heal(site, kind="fog"):
    shift(site, kind, 3)
    follow_advice(site)
    return site.status["active_model"]


def accuracy(module, kind):
    fresh = images(kind, 256, seed=999)
    pixels = (torch.tensor(fresh.inputs) / 255 - 0.29) / 0.35
    with torch.no_grad():
        return np.mean(module(pixels).argmax(1).numpy() == fresh.labels)


def files(site):
    return sorted(path.stem for path in (site.folder / "adapted").glob("*"))


@pytest.mark.parametrize("mode", [pytest.param("auto", marks=pytest.mark.slow), "recommend"])
def test_one_model_is_healed_and_goes_home_and_is_healed_by_the_same_model_again(site, mode):
    site.configure(swap={**SWAP, "mode": mode})
    site.calibrate(day="clean")
    healed = heal(site)
    assert healed.startswith("day-adapted-")

    swap = read_swap(site.folder / "active.json")
    plain = nets.build(10)
    plain.load_state_dict(safetensors.torch.load_file(swap.weights))
    assert version_of(plain) == swap.version == version_of(from_zoo(site.manifest)(swap))
    parent = nets.build(10)
    parent.load_state_dict(safetensors.torch.load_file(site.manifest.with_name("day.safetensors")))
    assert accuracy(plain.eval(), "fog") > accuracy(parent.eval(), "fog") + 0.2

    shift(site, "fog", 3)
    assert firing(site) == ["model-adapted"], "the rule is content, and the fault is still shown"
    assert site.status["baseline"] == "current"
    explained = [site.json("explain", "--alert", alert["id"])[0] for alert in site.json("alerts")]
    assert len(explained) > 1 == len({each["summary"] for each in explained})

    assert heal(site, "clean") == "day"
    shift(site, "clean", 3)
    assert firing(site) == []
    assert "parent" not in json.loads((site.folder / "active.json").read_text())
    assert (heal(site), files(site)) == (healed, [healed])


def test_a_model_is_fitted_to_the_whole_episode_but_its_first_window(site):
    site.feed("clean", 2)
    shift(site, "fog", 6)
    assert "on 320 held-out inputs" in site.json("swaps")[0]["reason"]


@pytest.mark.slow
def test_exported_samples_once_labelled_heal_a_camera_that_hangs_upside_down(site):
    site.calibrate(day="clean")
    rule = {"name": "shift", "false_alarms": "1/30d", "select_model": True}
    site.configure(rules=[rule], swap={**SWAP, "mode": "off"})
    for part in np.split(data.held_out().inputs[:512, :, ::-1], 8):
        site.put(part)
    site.run()
    site.cli("export", "--alert", 1, "--output", folder := site.folder / "export")

    truth = {x[0, ::-1].tobytes(): y for x, y in zip(*astuple(data.held_out()), strict=True)}
    with (folder / "labels.csv").open(encoding="utf-8-sig") as sheet:
        files = {row["id"]: folder / row["file"] for row in csv.DictReader(sheet)}
    lines = [f"{id},{truth[Image.open(file).tobytes()]}" for id, file in files.items()]
    (folder / "labels.csv").write_text("\n".join(["id,label", *lines]))
    site.cli("label", folder / "labels.csv")
    site.configure(swap=SWAP)
    site.run()

    (swap,) = site.json("swaps")
    fair = int(re.search(r"measured on (\d+) held-out labels", swap["reason"])[1])
    assert 80 <= fair <= 100, "the hardest hundred teach, and do not judge"
    healed = from_zoo(site.manifest)(read_swap(site.folder / "active.json")).eval()
    assert accuracy(lambda pixels: healed(pixels.flip(2)), "clean") > 0.55


def test_the_database_alone_holds_a_derived_model_even_once_adapt_is_turned_off(site):
    healed = heal(site)
    Path(read_swap(site.folder / "active.json").weights).unlink()
    site.configure(swap={"mode": "recommend"})
    shift(site, "fog", 1)
    assert site.json("history")[-1]["model"] == healed


def test_a_derived_model_outlives_its_parents_weights(site):
    healed = heal(site)
    zoo = site.manifest.parent
    (zoo / "night.safetensors").replace(zoo / "day.safetensors")
    shift(site, "fog", 1)
    last = site.json("history")[-1]
    assert (last["model"], last["drift"] < 0.05) == (healed, True)


def test_a_model_that_was_rolled_back_is_not_derived_again(site):
    healed = heal(site)
    site.cli("rollback")
    site.run()
    assert heal(site) == "day"
    assert f"{healed} was made for such inputs" in site.json("swaps")[-1]["reason"]
    assert files(site) == [healed]


def test_a_blank_camera_is_not_adapted_to_and_the_alert_says_so(site):
    for _ in range(3):
        site.put(np.zeros_like(images().inputs))
    site.run()
    assert (site.status["active_model"], files(site)) == ("day", [])
    assert "high-drift" in firing(site)
    assert "no model was adapted" in site.status["next_step"]


def test_an_output_that_cannot_be_written_fails_the_swap_before_servers_hear(site):
    (site.folder / "adapted").write_text("a file")
    with HttpStub() as target:
        site.configure(swap={**SWAP, "target": {"type": "http", "url": target.url}})
        assert (heal(site), target.requests) == ("day", [])
    assert "cannot write" in site.json("swaps")[0]["steps"][-1]["text"]


@pytest.mark.slow
def test_derived_models_are_bounded_and_the_last_two_stay(site):
    site.configure(swap={**SWAP, "adapt": {"output": "adapted", "max_models": 3}})
    served = []
    for haze in (40, 80, 130, 180, 220):
        for seed in range(3):
            pixels = images(seed=haze + seed).inputs
            site.put((haze + pixels * (1 - haze / 255) / 2).astype("uint8"))
        site.run()
        served.append(site.status["active_model"])
    served = list(dict.fromkeys(name for name in served if name != "day"))
    assert len(served) > 3
    assert files(site) == sorted(served[-3:])


@pytest.mark.parametrize(
    ("target", "says"),
    [
        ({"type": "kserve", "name": "a", "namespace": "b"}, "KServe needs a URL"),
        ({"type": "mlflow", "url": "http://a", "model": "m", "alias": "a"}, "only URLs"),
        ({"type": "triton", "urls": ["http://a"], "model": "m"}, "name the ONNX file"),
    ],
)
def test_a_target_that_cannot_take_the_file_is_a_config_error(site, target, says):
    site.configure(swap={**SWAP, "mode": "recommend", "target": target})
    assert says in site.cli("select", code=2).err


def test_kserve_needs_the_parents_folder_in_a_store_that_can_be_read(site):
    site.edit_model("day", serving={"uri": "pvc://models/day"})
    target = {"type": "kserve", "name": "a", "namespace": "b"}
    site.configure(swap={**SWAP, "adapt": {"output": "s3://models/adapted"}, "target": target})
    assert "models.day.serving.uri" in site.cli("select", code=2).err


def test_kserve_is_given_a_copy_of_the_parents_folder(site):
    served = site.folder / "served"
    (served / "net").mkdir(parents=True)
    (served / "config.json").write_text("{}")
    (served / "net/model.safetensors").write_text("the parent's")
    site.edit_model("day", serving={"uri": served.as_uri()})
    model = {"storageUri": served.as_uri()}
    status = {"modelStatus": {"transitionStatus": "UpToDate"}}

    def api(request):
        if request.method == "PATCH":
            model.update(json.loads(request.body)["spec"]["predictor"]["model"])
        service = {"spec": {"predictor": {"model": model}}, "status": status}
        return (403,) if "/apps/" in request.path else (200, service)

    with HttpStub(api) as cluster:
        target = {"type": "kserve", "url": cluster.url, "name": "a", "namespace": "b"}
        adapt = {"output": (site.folder / "adapted").as_uri()}
        site.configure(swap={**SWAP, "adapt": adapt, "target": target})
        assert heal(site).startswith("day-adapted-")
    copy, network = Path(model["storageUri"].removeprefix("file://")), nets.build(10)
    network.load_state_dict(safetensors.torch.load_file(copy / "net/model.safetensors"))
    assert version_of(network) == read_swap(site.folder / "active.json").version
    assert (copy / "config.json").read_text() == "{}"
    assert (served / "net/model.safetensors").read_text() == "the parent's"
