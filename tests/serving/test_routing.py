"""Servers that route by segment, as docs/serving.md shows them."""

import json
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
import uvicorn
import yaml

from monitor.follower import Follower, from_zoo
from monitor.probe import attach
from tests.exported import exports
from tests.support.outgoing import activation, route, target
from tests.support.processes import free_port, wait_until
from tests.support.site import WINDOW, images
from tests.support.swapping import AUTO, firing

CAMERAS = ("door", "till", "yard")
OWN = {**AUTO, "per_segment": True, "probation_windows": 0}
PUBLISH = {"type": "file", "path": "active.json"}


def documented(kind):
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    section = page.partition("### A router for ONNX Runtime")[2]
    return re.search(rf"```{kind}\n(.*?)```", section, re.DOTALL)[1]


@contextmanager
def router():
    """Yields a client of it, and the `swap` settings that the page gives for it."""
    exec(documented("python"), names := {})
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(names["app"], port=port, log_config=None))
    (thread := threading.Thread(target=server.run)).start()
    swap = yaml.safe_load(documented("yaml").replace("router:8000", f"127.0.0.1:{port}"))["swap"]
    try:
        wait_until(lambda: server.started, "the router")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            yield client, swap
    finally:
        server.should_exit = True
        thread.join()


def predict(client, segment, inputs):
    answer = client.post("/predict", json={"segment": segment, "inputs": inputs})
    return answer.raise_for_status().json()["outputs"]


def test_the_router_serves_what_it_is_told_and_ignores_a_late_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, gain in (("day", 1), ("night", 2)):
        text = "net (float[n] x) => (float[n] y) { y = Mul(x, gain) }"
        exports.saved(exports.written(text, gain=np.float32([gain])), tmp_path / f"zoo/{name}.onnx")
    own = route("night", "site/door", weights="zoo/night.onnx")
    for_door = activation("day", 1, weights="zoo/day.onnx", exceptions=(own,))
    home = activation("day", 2, weights="zoo/day.onnx")
    with router() as (client, swap):
        hook = target(**swap["target"])
        assert (predict(client, "site/door", [1]), hook.confirm(for_door)) == ([1], False)
        hook.apply(for_door)
        assert [predict(client, name, [1]) for name in ("site/door", "till")] == [[2], [1]]
        assert (hook.confirm(for_door), hook.confirm(home)) == (True, False)
        hook.apply(home)
        hook.apply(for_door)
        assert (predict(client, "site/door", [1]), hook.confirm(home)) == ([1], True)


@pytest.mark.slow
def test_the_router_gives_a_foggy_camera_a_derived_model(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    exports.as_exported(site, day="unfolded", night="unfolded")
    exports.calibrate(site, day="clean")
    foggy, pixels = images("fog", 128, seed=999), exports.normalised("fog", 128, seed=999).tolist()

    def accuracy(camera):
        return np.mean(np.argmax(predict(client, camera, pixels), 1) == foggy.labels)

    with router() as (client, swap):
        site.configure(swap={**swap, **OWN, "adapt": {"output": "adapted"}})
        before = accuracy("door")
        for camera in CAMERAS * 3:
            site.feed("fog" if camera == "door" else "clean", 1, segment=camera)
        site.run()
        assert "-adapted-" in site.status["segment_models"]["door"]
        assert accuracy("till") == before < accuracy("door") - 0.2


def test_a_probed_server_gives_a_dark_camera_its_own_model_and_takes_it_home(site):
    def play(**shifts):
        for camera in CAMERAS * 2:
            inputs = exports.normalised(shifts.get(camera, "clean"), WINDOW, next(seeds))
            with probe.segment(camera), torch.no_grad():
                follower.for_segment(camera).module(torch.tensor(inputs))
        probe.flush()
        site.run()
        generation = site.status["generation"]
        wait_until(lambda: is_followed(generation), "the follower")
        return [follower.for_segment(camera).activation.model for camera in CAMERAS]

    def is_followed(generation):
        swaps = [follower.for_segment(camera).activation for camera in CAMERAS]
        return all(swap and swap.generation == generation for swap in swaps)

    site.configure(swap={**OWN, "publish": PUBLISH})
    day, seeds, load = exports.network("day"), iter(range(100)), from_zoo(site.manifest)
    probe = attach(day, site.spool, samples=WINDOW, input_share=0.5)
    options = {"initial": day, "prepare": probe.watch, "interval": 0.01}
    with probe, Follower("cameras", site.folder / "active.json", load, **options) as follower:
        assert play(door="night") == ["night", "day", "day"]
        assert play(door="night") == ["night", "day", "day"]
        assert firing(site) == []
        assert play() == ["day", "day", "day"]
    scored = {(window["segment"], window["model"]) for window in site.json("history")}
    assert scored == {("door", "night"), *((camera, "day") for camera in CAMERAS)}
    assert (site.status["samples"], site.status["rejected_records"]) == (18 * WINDOW, 0)
    assert probe.dropped == {}


def test_exceptions_that_were_taken_out_of_the_published_swap_come_back(site):
    site.configure(swap={**OWN, "publish": PUBLISH})
    for camera in CAMERAS:
        site.feed("clean", 1, segment=camera)
    site.run()
    site.cli("pin", "night", "--segment", "door")
    site.run()
    swap = json.loads((file := site.folder / "active.json").read_text())
    exceptions = swap.pop("exceptions")
    file.write_text(json.dumps(swap))
    site.run()
    assert json.loads(file.read_text())["exceptions"] == exceptions


def test_a_target_that_cannot_route_is_refused_and_one_that_may_not_draws_a_warning(site):
    site.configure(swap={**OWN, "target": {"type": "kserve", "name": "a", "namespace": "b"}})
    assert "use an `http` or `command` target" in " ".join(site.cli("check", code=2).err.split())
    site.configure(swap={**OWN, "target": {"type": "command", "command": ["true"]}})
    assert "give it a `confirm`" in " ".join(site.cli("check").out.split())
