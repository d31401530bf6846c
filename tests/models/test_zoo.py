import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.errors import ModelError
from monitor.models.zoo import Zoo
from tests.models.rig import load

NETS = """
import threading
from torch import nn
from widths import WIDTH

started, release, built = threading.Event(), threading.Event(), []

class Nets:
    @staticmethod
    def build(slow=False):
        built.append(slow)
        if slow:
            started.set()
            assert release.wait(30)
        return nn.Sequential(nn.Linear(2, WIDTH), nn.BatchNorm1d(WIDTH))
"""
MANIFEST = """
defaults: {factory: "nets:Nets.build"}
models: {a: {}, b: {}, c: {}, slow: {args: {slow: true}}}
"""


def zoo_in(folder, width=3, **compute):
    folder.mkdir(exist_ok=True)
    (folder / "nets.py").write_text(NETS)
    (folder / "widths.py").write_text(f"WIDTH = {width}")
    (folder / "zoo.yaml").write_text(MANIFEST)
    return Zoo(load_manifest(folder / "zoo.yaml"), DriftSettings(), ComputeSettings(**compute))


def test_each_manifest_gets_the_code_beside_it(tmp_path):
    narrow, wide = zoo_in(tmp_path / "narrow", 3), zoo_in(tmp_path / "wide", 7)
    models = narrow.load("a"), wide.load("a"), narrow.load("b"), wide.load("b")
    assert [model.layout.layers[0].channels for model in models] == [3, 7, 3, 7]


def test_the_least_recently_used_model_is_let_go(tmp_path):
    zoo = zoo_in(tmp_path, max_loaded_models=2)
    held = {name: weakref.ref(zoo.load(name).module) for name in "abac"}
    gc.collect()
    assert {name for name, module in held.items() if module()} == {"a", "c"}


def test_a_model_still_in_use_is_not_loaded_twice(tmp_path):
    zoo = zoo_in(tmp_path, max_loaded_models=1)
    active = zoo.load("a")
    zoo.load("b")
    assert zoo.load("a") is active


def test_a_slow_load_happens_once_and_blocks_no_cached_model(tmp_path):
    zoo = zoo_in(tmp_path)
    cached, code = zoo.load("a"), sys.modules["nets"]
    with ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(zoo.load, "slow") for _ in range(2)]
        assert code.started.wait(30)
        assert zoo.load("a") is cached
        code.release.set()
    assert loads[0].result() is loads[1].result()
    assert code.built == [False, True]


def test_random_weights_have_one_version_and_leave_the_generator_alone():
    versions = set()
    for seed in (1, 2):
        before = torch.manual_seed(seed).get_state()
        versions.add(load().version)
        assert torch.equal(torch.get_rng_state(), before)
    assert len(versions) == 1


def test_an_unknown_name_lists_the_models(tmp_path):
    with pytest.raises(ModelError, match="no model d; it has a, b, c, slow"):
        zoo_in(tmp_path).load("d")


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("no_such_module:build", "cannot import no_such_module:build: ModuleNotFoundError"),
        ("tests.models.nets:absent", "has no attribute 'absent'"),
        ("math:pi", "not callable"),
        ("threading:Event", f"returned a {threading.Event.__name__}, not a torch.nn.Module"),
        ("tests.models.nets:Odd", "failed: TypeError.*quirk"),
        ("sys:exit", "failed: SystemExit"),
    ],
)
def test_a_broken_factory_is_a_model_error(factory, message):
    with pytest.raises(ModelError, match=f"model net: .*{message}"):
        load(factory)
