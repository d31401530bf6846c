import argparse
import collections
import pathlib

import numpy as np
import pytest
import safetensors.torch
import torch

from monitor.domain.errors import ModelError
from monitor.models.version import version_of
from tests.models import nets
from tests.models.rig import load


@pytest.fixture
def trained():
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return nets.cnn()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.pt"


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def other(**args):
    return nets.cnn(**args).state_dict()


def training_checkpoint(state):
    parameter = torch.nn.Parameter(torch.ones(2))
    optimizer = torch.optim.Adam([parameter])
    parameter.sum().backward()
    optimizer.step()
    return {
        "epoch": 3,
        "model_state_dict": prefixed("module.", state),
        "optimizer": optimizer.state_dict(),
        "args": argparse.Namespace(rate=0.1, output=pathlib.Path("runs")),
        "best": np.float64(0.9),
        "confusion": np.eye(2),
        "history": collections.defaultdict(list, loss=[np.float32(1)]),
        "torch": torch.__version__,
        "rng": torch.get_rng_state(),
    }


SAVED = {
    "plain": lambda state: state,
    "data parallel": lambda state: prefixed("module.", state),
    "compiled": lambda state: prefixed("module._orig_mod.", state),
    "lightning": lambda state: {"state_dict": prefixed("model.", state), "epoch": 1},
    "unusual key": lambda state: {"student": state, "metrics": {"loss": torch.ones(1)}},
    "training checkpoint": training_checkpoint,
    "prefix without a dot": lambda state: prefixed("net_", state),
    "deep": lambda state: {"run": {"best": {"weights": prefixed("a.b.c.", state)}}},
    "wrapped inside": lambda state: {k.replace(".", ".module."): v for k, v in state.items()},
    "lightning with a loss": lambda state: {
        "state_dict": {"head_loss.weight": torch.ones(4), "mean": torch.ones(3)}
        | prefixed("backbone._orig_mod.", state)
    },
    "lightning as the network": lambda state: {
        "state_dict": state | {"criterion.weight": torch.ones(4)}
    },
    "lightning with an average": lambda state: {
        "state_dict": prefixed("ema.module.", other()) | prefixed("model.", state)
    },
    "lightning with metrics": lambda state: {
        "state_dict": state | dict.fromkeys(["val_acc.tp", "class_weights"], torch.ones(4))
    },
    "profiled": lambda state: state | dict.fromkeys(["total_ops", "0.total_params"], torch.ones(1)),
    "beside its best score": lambda state: state | {"epoch": 3, "best_acc": torch.tensor(0.9)},
    "tuple": lambda state: (state, {"lr": 0.1}, 3),
    "averaged model": lambda state: {"n_averaged": torch.tensor(9)} | prefixed("module.", state),
    "timm's average": lambda state: {"state_dict_ema": other(), "state_dict": state},
    "only an average": lambda state: {"model": None, "ema": {"module": state, "updates": 9}},
    "mmengine's average": lambda state: {
        "state_dict": state | {"data_preprocessor.mean": torch.ones(3)},
        "ema_state_dict": {"steps": torch.tensor(9)} | prefixed("module.", other()),
    },
    "mmcv's average": lambda state: {
        "state_dict": state | {f"ema_{k.replace('.', '_')}": v for k, v in other().items()}
    },
    "beside another network": lambda state: {"critic": nets.tabular().state_dict(), "actor": state},
    "beside one of other sizes": lambda state: {"big": other(classes=9), "small": state},
    "parameters": lambda state: {
        k: torch.nn.Parameter(v, requires_grad=False) for k, v in state.items()
    },
    "no step counters": lambda state: {k: v for k, v in state.items() if "tracked" not in k},
}


@pytest.mark.parametrize("form", SAVED)
def test_state_dicts_load_as_training_scripts_save_them(trained, path, form):
    torch.save(SAVED[form](trained.state_dict()), path)
    assert load(weights=path).version == version_of(trained) != load().version


def test_safetensors_load_whatever_their_name(trained, path):
    safetensors.torch.save_file(prefixed("module.", trained.state_dict()), path)
    assert load(weights=path).version == version_of(trained)


def test_tied_weights_may_be_saved_once(path):
    network = nets.tied()
    safetensors.torch.save_model(network, path)
    assert load("tied", weights=path).version == version_of(network)


def test_a_network_that_asks_for_its_format_version_loads(path):
    factory = "torchvision.models:mnasnet0_5"
    saved = load(factory)
    torch.save(prefixed("module.", saved.module.state_dict()), path)
    assert load(factory, weights=path).version == saved.version


def test_weights_key_picks_one_of_several_models(trained, path):
    torch.save({"ema": trained.state_dict(), "student": nets.cnn().state_dict()}, path)
    with pytest.raises(ModelError, match="set weights_key to ema, student"):
        load(weights=path)
    with pytest.raises(ModelError, match="no weights under teacher; it has ema, student"):
        load(weights=path, weights_key="teacher")
    assert load(weights=path, weights_key="ema").version == version_of(trained)


def test_the_key_that_the_error_offers_picks_an_average_within_one_state_dict(trained, path):
    both = prefixed("online_model.", other()) | prefixed("ema_model.", trained.state_dict())
    torch.save({"state_dict": prefixed("module.", both) | {"step": torch.tensor(9)}}, path)
    with pytest.raises(ModelError, match="set weights_key to") as refusal:
        load(weights=path)
    key = str(refusal.value).rpartition(", ")[2]
    assert key == "state_dict.module.ema_model"
    assert load(weights=path, weights_key=key).version == version_of(trained)


def test_an_average_saved_as_a_list_takes_the_buffers_beside_it(trained, path):
    average = {"decay": 0.9, "shadow_params": [x.detach() for x in trained.parameters()]}
    torch.save({"model": other() | dict(trained.named_buffers()), "ema": average}, path)
    assert load(weights=path, weights_key="ema").version == version_of(trained)
    assert load(weights=path).version != version_of(trained)


def test_the_format_before_zip_files_loads(trained, path):
    saved = training_checkpoint(trained.state_dict())
    torch.save(saved, path, _use_new_zipfile_serialization=False)
    assert load(weights=path).version == version_of(trained)


def test_the_network_may_have_a_prefix_that_the_checkpoint_lacks(trained, path):
    torch.save(prefixed("model.", trained.state_dict()), path)
    assert version_of(load("Masked", weights=path).module.body) == version_of(trained)


def test_an_average_never_fills_in_for_a_damaged_network(trained, path):
    state = trained.state_dict()
    del state["1.running_var"]
    torch.save({"model": state, "ema": other()}, path)
    with pytest.raises(ModelError, match=r"missing: 1\.running_var"):
        load(weights=path)


def test_a_deeper_network_is_not_taken_for_the_factorys(trained, path):
    torch.save(prefixed("model.", trained.state_dict() | {"9.weight": torch.ones(4, 4)}), path)
    with pytest.raises(ModelError, match=r"unexpected: 9\.weight"):
        load(weights=path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("1.running_var"), "missing: 1.running_var"),
        (lambda state: state.update(extra=torch.ones(1)), "unexpected: extra"),
        (lambda state: state.update({"8.bias": torch.ones(9)}), r"8.bias is \[9\], not \[4\]"),
        (lambda state: state["0.bias"].fill_(torch.nan), r"NaN or infinity \(0.bias\)"),
        (lambda state: state["4.running_var"].fill_(torch.inf), r"infinity \(4.running_var\)"),
        (lambda state: state["4.running_var"].fill_(-1), "4.running_var is negative"),
        (lambda state: state.clear(), "holds no weights"),
    ],
)
def test_weights_that_do_not_fit_name_the_keys(trained, path, change, message):
    state = trained.state_dict()
    change(state)
    torch.save(state, path)
    with pytest.raises(ModelError, match=f"model net: .*{message}"):
        load(weights=path)


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
@pytest.mark.parametrize("length", [0, 5, 500])
def test_a_file_cut_short_is_a_model_error(trained, path, save, length):
    save(trained.state_dict(), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ModelError, match="cut short"):
        load(weights=path)


def test_a_missing_file_is_a_model_error(path):
    with pytest.raises(ModelError, match=r"weights\.pt: No such file"):
        load(weights=path)


def test_the_version_ignores_layout_and_wrappers_but_no_value(trained):
    version = version_of(trained)
    assert (
        version_of(torch.nn.DataParallel(trained.to(memory_format=torch.channels_last))) == version
    )
    trained[1].running_mean[0] += 1e-6
    assert version_of(trained) != version
