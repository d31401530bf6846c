"""The Triton target against a real `tritonserver`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest

from monitor.domain.errors import Refused, Unavailable
from tests.support.outgoing import activation, target
from tests.support.processes import wait_until
from tests.support.triton import Triton

pytestmark = pytest.mark.slow

DAY, NIGHT = activation("day", 3), activation("night", 2)  # versions 1 and 2

# Each version multiplies by its number. A file beside it holds up its load, or fails it.
MODEL = """
import time
from pathlib import Path

import triton_python_backend_utils as triton

HERE = Path(__file__).parent


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        if not config.as_dict()["input"]:
            config.add_input({"name": "x", "data_type": "TYPE_FP32", "dims": [-1]})
            config.add_output({"name": "y", "data_type": "TYPE_FP32", "dims": [-1]})
            config.set_max_batch_size(4)
            config.set_dynamic_batching()
        return config

    def initialize(self, arguments):
        while (HERE / "slow").exists():
            (HERE / "loading").touch()
            time.sleep(0.02)
        assert not (HERE / "broken").exists(), "the weights are damaged"

    def execute(self, requests):
        inputs = [triton.get_input_tensor_by_name(each, "x").as_numpy() for each in requests]
        return [triton.InferenceResponse([triton.Tensor("y", x * int(HERE.name))]) for x in inputs]
"""

CONFIG = """
backend: "python"
max_batch_size: 8
input { name: "x", data_type: TYPE_FP32, dims: [-1] }
output { name: "y", data_type: TYPE_FP32, dims: [-1] }
dynamic_batching { max_queue_delay_microseconds: 100, preferred_batch_size: [2] }
parameters { key: "site", value: { string_value: "dock" } }
version_policy { specific { versions: [1] } }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Triton(tmp_path_factory.mktemp("triton")) as running:
        yield running


def add(server, model, config=CONFIG):
    """Return the folder of version 2."""
    server.add(model, 1, MODEL, config)
    return server.add(model, 2, MODEL)


def triton(server, model, **settings):
    return target(type="triton", urls=[server.url], model=model, **settings)


def answering(server, model):
    return server.infer(model, x=np.ones((1, 1)))["outputs"][0]["data"][0]


@pytest.mark.parametrize(("model", "config"), [("written", CONFIG), ("completed", None)])
def test_a_swap_changes_the_answers_and_keeps_the_config(server, model, config):
    add(server, model, config)
    server.load(model)
    before = server.config(model)
    swap, version = (NIGHT, 2) if config else (DAY, 1)
    serving = triton(server, model)
    assert not serving.confirm(swap)
    serving.apply(swap)
    assert serving.confirm(swap)
    assert answering(server, model) == version
    pinned = {"version_policy": {"specific": {"versions": [version]}}}
    assert server.config(model) == before | pinned


def test_a_version_that_is_missing_or_fails_is_refused_and_the_old_one_serves(server):
    (add(server, "failing") / "broken").touch()
    serving = triton(server, "failing")
    with pytest.raises(Refused, match="the weights are damaged"):
        serving.apply(NIGHT)
    with pytest.raises(Refused, match="at least one version must be available"):
        serving.apply(activation("broken"))
    serving.apply(DAY)
    assert serving.confirm(DAY)
    assert answering(server, "failing") == 1


def test_a_revert_is_not_confirmed_while_a_late_load_can_still_land(server):
    (slow := add(server, "late") / "slow").touch()
    server.load("late")
    with ThreadPoolExecutor(1) as pool, closing(triton(server, "late")) as first:
        applying = pool.submit(first.apply, NIGHT)
        wait_until((slow.parent / "loading").exists, "the load to begin")
    with pytest.raises(Unavailable):  # closing hung up on the load, as a time-out does
        applying.result()

    successor = triton(server, "late", timeout="500ms")  # as on a replica that takes over
    with pytest.raises(Unavailable):
        successor.apply(DAY)
    with suppress(Unavailable):  # a request may fall to the thread that the load holds
        assert not successor.confirm(DAY)

    slow.unlink()
    serving = triton(server, "late")
    wait_until(lambda: serving.confirm(NIGHT), "the late load to land")
    serving.apply(DAY)
    assert serving.confirm(DAY)
    assert answering(server, "late") == 1


def test_a_restart_forgets_the_swap_and_applying_again_mends_it(server):
    add(server, "restarted", config=None)  # auto-completed, so the highest version serves
    serving = triton(server, "restarted")
    serving.apply(DAY)
    assert serving.confirm(DAY)
    assert triton(server, "restarted").confirm(DAY)
    pinned = server.config("restarted")
    server.restart()
    assert not serving.confirm(DAY)
    server.load("restarted")
    assert answering(server, "restarted") == 2
    assert not serving.confirm(DAY)
    serving.apply(DAY)
    assert serving.confirm(DAY)
    assert answering(server, "restarted") == 1
    assert server.config("restarted") == pinned
