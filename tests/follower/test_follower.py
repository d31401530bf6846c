import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import torch
from safetensors.torch import save_file

from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.errors import ConfigError
from monitor.follower import Follower, from_zoo
from monitor.models.zoo import Zoo
from monitor.probe import attach
from monitor.serving.file import whole_path
from monitor.serving.published import encode_swap
from tests.support.http_stub import HttpStub
from tests.support.outgoing import activation, fleet, publisher, route
from tests.support.processes import wait_until

ANSWERS = {"day": 1.0, "night": 2.0, "fog": 3.0}


def network(name):
    """Answers zeros with its own constant, but only in evaluation mode: a batch of one fails."""
    module = torch.nn.BatchNorm1d(1)
    torch.nn.init.constant_(module.bias, ANSWERS[name])
    return module


def answer(served):
    return served.module(torch.zeros(1, 1, dtype=served.module.bias.dtype)).item()


class Rig:
    """A zoo, the daemon's own idea of its versions, and a published file."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "swap.json"
        for name in ANSWERS:
            self.save(name, network(name))
        (folder / "zoo.yaml").write_text(
            "defaults: {factory: 'torch.nn:BatchNorm1d', args: {num_features: 1}}\nmodels:\n"
            + "".join(f"  {name}: {{weights: {name}.safetensors}}\n" for name in ANSWERS)
        )
        zoo = Zoo(load_manifest(folder / "zoo.yaml"), DriftSettings(), ComputeSettings())
        self.versions = {name: zoo.load(name).version for name in ANSWERS}
        self.load = from_zoo(folder / "zoo.yaml")

    def save(self, name, module):
        save_file(module.state_dict(), self.folder / f"{name}.safetensors")

    def swap(self, name, generation, own=None, **changes):
        """`own` gives the segments of each model but the default."""
        routes = (route(m, *names, version=self.versions[m]) for m, names in (own or {}).items())
        changes |= {"version": self.versions[name], "exceptions": tuple(routes)}
        return activation(name, generation, **changes)

    def publish(self, *arguments, **changes):
        swap = self.swap(*arguments, **changes)
        (self.folder / "draft").write_bytes(encode_swap(swap).head)
        (self.folder / "draft").replace(self.file)
        return swap

    def follower(self, load=None, **options):
        load = load or self.load
        return Follower(
            "cameras", self.file, load, initial=network("day"), interval=0.01, **options
        )


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def switched(follower, swap):
    return wait_until(lambda: follower.current.activation == swap, "the switch", interval=0.005)


def test_models_change_under_load_with_no_failed_request(rig):
    def infer(_request):
        served = follower.current
        model = served.activation.model if served.activation else "day"
        return 200, {"model": model, "answer": answer(served)}

    def client():
        with httpx.Client(timeout=60) as http:
            while not done.is_set():
                replies.append(http.get(server.url).raise_for_status().json())

    done, replies = threading.Event(), []
    with rig.follower() as follower, HttpStub(infer) as server, ThreadPoolExecutor() as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            for generation, name in enumerate(["night", "fog", "day"] * 4, start=1):
                switched(follower, rig.publish(name, generation))
                enough = len(replies) + 20
                wait_until(lambda enough=enough: len(replies) > enough, "requests", interval=0.005)
        finally:
            done.set()
    assert [each.exception() for each in clients] == [None] * 4
    assert {(reply["model"], reply["answer"]) for reply in replies} == set(ANSWERS.items())


def test_a_restarted_server_begins_on_the_published_model(rig):
    rig.publish("night", 4)
    with rig.follower() as follower:
        assert answer(follower.current) == ANSWERS["night"]
        assert follower.error is None


def test_a_lower_generation_is_ignored(rig):
    latest = rig.publish("night", 4)
    with rig.follower() as follower:
        # An error that comes and goes shows that the follower has read the file again.
        rig.file.write_text("damaged")
        wait_until(lambda: follower.error, "the damage to be noticed")
        rig.publish("fog", 3)
        wait_until(lambda: not follower.error, "the older swap to be read")
        assert follower.current.activation == latest


def test_other_weights_are_refused_until_the_right_ones_arrive(rig):
    rig.save("night", network("fog"))
    swap = rig.publish("night", 2)
    with rig.follower() as follower:
        assert "are its weights up to date?" in follower.error
        assert answer(follower.current) == ANSWERS["day"]
        rig.save("night", network("night"))
        switched(follower, swap)
        assert answer(follower.current) == ANSWERS["night"]
        assert wait_until(lambda: follower.error is None, "the error to clear")


def test_a_swap_rolled_back_while_it_loads_is_never_served(rig):
    seen = []

    def load(swap):
        seen.append((swap.model, answer(follower.current)))
        if swap.model == "night":
            rig.publish("fog", 3)
        return rig.load(swap)

    rig.publish("night", 2)
    follower = rig.follower(load)
    with follower:
        assert answer(follower.current) == ANSWERS["fog"]
    assert seen == [("night", ANSWERS["day"]), ("fog", ANSWERS["day"])]


def test_the_version_already_served_is_not_loaded_again(rig):
    swap = rig.publish("day", 1)
    with rig.follower(load=lambda swap: 1 / 0) as follower:
        assert follower.current.activation == swap
        rig.publish("night", 2)
        assert "ZeroDivisionError" in wait_until(lambda: follower.error, "the loader's failure")
        assert follower.current.activation == swap


def test_prepare_may_change_the_weights_since_it_follows_the_check(rig):
    rig.publish("night", 2)
    with rig.follower(prepare=lambda module: module.double()) as follower:
        assert follower.current.module.bias.dtype == torch.float64
        assert follower.current.version == rig.versions["night"]


def test_keys_added_by_a_later_release_are_ignored(rig):
    swap = rig.publish("night", 2)
    rig.file.write_text(json.dumps(json.loads(rig.file.read_text()) | {"reason": "dusk"}))
    with rig.follower() as follower:
        assert follower.current.activation == swap


def test_another_streams_file_is_reported(rig):
    rig.publish("night", 2, stream="docks")
    with rig.follower() as follower:
        assert "belongs to stream docks" in follower.error
        assert follower.current.activation is None


def test_bad_settings_name_the_key_and_no_secret(rig):
    settings = {"type": "kafka", "bootstrap_servers": "localhost", "sasl": {"password": "s3cret"}}
    with pytest.raises(ConfigError, match=r"sasl\.username") as error:
        Follower("cameras", settings, rig.load, initial=network("day"))
    assert "s3cret" not in str(error.value)


def answers(follower, *segments):
    names = {value: name for name, value in ANSWERS.items()}
    return [names[answer(follower.for_segment(segment))] for segment in segments]


def test_segments_share_their_models_and_only_a_new_one_is_loaded(rig):
    loads = []

    def load(swap):
        loads.append(swap.model)
        return rig.load(swap)

    rig.publish("day", 1, {"night": ["7", "door"], "fog": [""]})
    with rig.follower(load) as follower:
        found = answers(follower, "door", b"door", 7, None, "till")
        assert found == ["night", "night", "night", "fog", "day"]
        assert follower.for_segment("door").activation.model == "night"
        assert answer(follower.current) == ANSWERS["day"]
        switched(follower, rig.publish("night", 2, {"day": ["till"]}))
        assert answers(follower, "door", "", "till", "new") == ["night", "night", "day", "night"]
    assert loads == ["night", "fog"]


def test_a_model_that_does_not_load_holds_up_only_its_own_segments(rig):
    rig.publish("day", 1, {"night": ["door", "yard"]})
    with rig.follower() as follower:
        rig.save("fog", network("day"))
        rig.publish("day", 2, {"fog": ["door", "till"], "night": ["gate"]})
        assert "fog has version" in wait_until(lambda: follower.error, "the failure")
        assert answers(follower, "door", "till", "gate", "yard") == ["night", "day", "night", "day"]
        rig.save("fog", network("fog"))
        wait_until(lambda: not follower.error, "the load")
        assert answers(follower, "door", "till", "gate") == ["fog", "fog", "night"]


def test_a_probed_model_that_no_segment_has_is_freed_before_the_next_loads(rig):
    def load(swap):
        alive.append([name for name, module in loaded.items() if module()])
        loaded[swap.model] = weakref.ref(module := rig.load(swap))
        return module

    loaded, alive = {}, []
    rig.publish("day", 1, {"night": ["door"]})
    probe = attach(network("day"), lambda record, segment: None)
    with probe, rig.follower(load, prepare=probe.watch) as follower:
        assert answers(follower, "door") == ["night"]
        probe.flush()
        switched(follower, rig.publish("day", 2))
        rig.publish("day", 3, {"fog": ["door"]})
        wait_until(lambda: follower.for_segment("door") != follower.current, "the switch")
    assert alive == [[], []]


def test_a_fleets_swap_is_followed_and_the_loss_of_its_whole_is_reported(rig):
    swaps, cameras = publisher(type="file", path=rig.file), fleet()
    swaps.publish(rig.swap("day", 1, {"night": cameras}))
    with rig.follower() as follower:
        assert answers(follower, cameras[0], cameras[-1], "till") == ["night", "night", "day"]
        whole_path(rig.file).unlink()
        rig.publish("day", 2, {"fog": cameras})
        assert "share the whole folder" in wait_until(lambda: follower.error, "the loss")
        assert answers(follower, cameras[0]) == ["night"]
