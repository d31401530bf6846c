"""What a file of weights may hold besides tensors, and that none of it is ever run."""

import collections
import enum
import functools
import json
import pickle
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from omegaconf import OmegaConf

from monitor.domain.errors import ModelError
from monitor.models.checkpoints import read_checkpoint
from monitor.models.version import version_of
from tests.models import nets
from tests.models.rig import load

TRAINING_CODE = """
import collections, enum, pathlib

pathlib.Path(__file__).with_name("imported").touch()

class Settings(dict):
    class Nested:
        def method(self): ...

class Losses(list): ...

class Slots:
    __slots__ = ("rate",)

class Stage(enum.Enum):
    FIT = 1

Point = collections.namedtuple("Point", "x y")
"""


@pytest.fixture(scope="module")
def trained():
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return nets.cnn()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.pt"


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_bookkeeping_of_libraries_is_passed_over(trained, path, protocol):
    optimizer = torch.optim.SGD(trained.parameters(), lr=0.1)
    extras = {
        "hyper_parameters": OmegaConf.create({"optimizer": {"lr": 0.01}, "sizes": [1, "${x}"]}),
        "partial": functools.partial(torch.optim.SGD, lr=0.01),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3]),
        "loss": torch.nn.CrossEntropyLoss(torch.ones(4)),
        "random": [np.random.default_rng(0), np.random.RandomState(0).get_state()],
        "values": [{1}, frozenset({2}), b"\xff", bytearray(b"a"), 1j, range(3), slice(2), ...],
        "torch": [torch.device("cuda:1"), torch.float16, torch.eye(2).to_sparse()],
        "rare tensors": [torch.ones(2, dtype=torch.uint16), torch.ones(2, device="meta")],
        "queue": collections.deque([1, 2], 5),
        "flag": enum.FlagBoundary.KEEP,
    }
    torch.save({"state_dict": trained.state_dict(), **extras}, path, pickle_protocol=protocol)
    assert load(weights=path).version == version_of(trained)


@pytest.mark.parametrize("protocol", [2, 5])
def test_the_training_code_is_never_imported(trained, path, tmp_path, monkeypatch, protocol):
    (tmp_path / "training.py").write_text(TRAINING_CODE)
    monkeypatch.syspath_prepend(tmp_path)
    import training

    slots, nested = training.Slots(), training.Settings.Nested()
    slots.rate = 0.1
    saved = training.Settings(
        state_dict=training.Settings(trained.state_dict()),
        by_stage={training.Stage.FIT: training.Losses([0.9, 0.5]), nested: training.Losses([1])},
        others=[slots, nested.method, training.Point(1, 2), training.Stage],
    )
    torch.save(saved, path, pickle_protocol=protocol)
    del sys.modules["training"]
    (tmp_path / "imported").unlink()
    assert load(weights=path).version == version_of(trained)
    assert not (tmp_path / "imported").exists()


def test_a_function_that_the_pickle_names_is_never_called(trained, path, tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": trained.state_dict(), "extra": Touches()}, path)
    assert load(weights=path).version == version_of(trained)
    for save in (torch.save, lambda value, to: to.write_bytes(pickle.dumps(value))):
        save(Touches(), path)
        with pytest.raises(ModelError, match=r"pickle.*save model\.state_dict"):
            load(weights=path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: {"model": net, "x": torch.ones(1)}])
def test_a_whole_pickled_network_is_named(trained, path, wrap):
    torch.save(wrap(trained), path)
    with pytest.raises(ModelError, match=r"holds a pickled torch\S+Sequential.*state_dict"):
        load(weights=path)


def test_tensors_come_back_as_they_were_saved(path):
    base = torch.arange(24.0).view(4, 6)
    tagged = base.clone()
    tagged.note = "an attribute"
    saved = {"view": base[1:, ::2].T, "half": base.bfloat16(), "none": base[:0], "tagged": tagged}
    saved |= {"flags": base > 3, "wide": base.to(torch.uint16)}
    torch.save(saved, path)
    torch.testing.assert_close(read_checkpoint(path), saved, rtol=0, atol=0)


def test_plain_weights_load_where_torch_is_forced_to_its_own_unpickler(trained, path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    torch.save(trained.state_dict(), path)
    assert load(weights=path).version == version_of(trained)
    torch.save({"model": trained.state_dict(), "rate": functools.partial(max, 1)}, path)
    with pytest.raises(ModelError, match="TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        load(weights=path)


def test_a_git_lfs_pointer_is_named(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(ModelError, match="git lfs pull"):
        load(weights=path)


def shard(state, folder, save=safetensors.torch.save_file):
    files = {name: f"model-0000{1 + (name > '4')}-of-00002.safetensors" for name in state}
    for file in set(files.values()):
        save({name: state[name] for name in state if files[name] == file}, folder / file)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return index


@pytest.mark.parametrize("save", [safetensors.torch.save_file, torch.save])
def test_shards_load_through_their_index(trained, tmp_path, save):
    index = shard(trained.state_dict(), tmp_path, save)
    assert load(weights=index).version == version_of(trained)


def test_what_is_wrong_with_shards_is_named(trained, tmp_path):
    index = shard(trained.state_dict(), tmp_path)
    first, second = sorted(tmp_path.glob("*.safetensors"))

    def refusal(weights):
        with pytest.raises(ModelError) as caught:
            load(weights=weights)
        return str(caught.value)

    assert "name the index.json" in refusal(first)
    assert "is a folder" in refusal(tmp_path)
    second.write_bytes(first.read_bytes())
    assert f"in {second.name}, which does not hold it" in refusal(index)
    second.unlink()
    assert f"{second}: No such file" in refusal(index)
    index.write_text(json.dumps({"weight_map": {"0.weight": f"../{first.name}"}}))
    assert "beside their index" in refusal(index)
    index.write_text('{"model_type": "bert"}')
    assert "no weight_map" in refusal(index)
