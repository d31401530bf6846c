"""Exported files in a manifest: their versions, and the messages for those that cannot work."""

import sys
import zipfile

import numpy as np
import pytest
import torch
import yaml

from monitor.config.manifest import load_manifest
from monitor.domain.errors import ConfigError, ModelError
from tests.exported import exports
from tests.exported.exports import graph, load, program, saved, written

EXTERNAL = {"save_as_external_data": True, "location": "net.data", "size_threshold": 0}


def manifest(folder, models, **defaults):
    (folder / "zoo.yaml").write_text(yaml.safe_dump({"defaults": defaults, "models": models}))
    return load_manifest(folder / "zoo.yaml").models


def test_a_zoo_holds_both_kinds_whichever_its_defaults_are_for(tmp_path):
    eager = {"factory": "nets:build", "args": {"classes": 3}, "adapter": "nets:call"}
    entry = manifest(tmp_path, {"a": {"exported": "a.onnx"}}, classes=3, **eager)["a"]
    assert (entry.factory, entry.args, entry.adapter, entry.classes) == ("", {}, None, 3)
    assert entry.exported == entry.weights == tmp_path / "a.onnx"
    entries = manifest(tmp_path, {"a": {}, "b": eager}, exported="a.onnx")
    assert [each.exported for each in entries.values()] == [tmp_path / "a.onnx", None]


def test_a_glob_gives_a_model_for_each_file(tmp_path):
    for name in ("day", "night"):
        (tmp_path / f"{name}.onnx").touch()
    entries = manifest(tmp_path, {"net": {"exported": "*.onnx"}})
    assert {name: each.exported.stem for name, each in entries.items()} == {
        "net-day": "day",
        "net-night": "night",
    }


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"exported": "a.onnx", "factory": "nets:build"}, "a.factory: an exported file holds"),
        ({"exported": "a.onnx", "weights": "a.pt"}, "a.weights: an exported file holds"),
        ({"factory": "nets:build", "weights": "a.pt2"}, "a.weights: .* name it as `exported`"),
        ({"exported": "*.onnx"}, "a.exported: no file matches"),
        ({}, "a.factory: required; .* `exported`"),
    ],
)
def test_a_wrong_entry_is_named(tmp_path, entry, message):
    with pytest.raises(ConfigError, match=message):
        manifest(tmp_path, {"a": entry})


def test_external_data_is_part_of_the_version_and_may_be_a_link(tmp_path):
    whole = load(saved(graph(), tmp_path / "whole.onnx")).version
    file, data = saved(graph(), tmp_path / "net.onnx", **EXTERNAL), tmp_path / "net.data"
    data.symlink_to(data.rename(tmp_path / "blob"))
    assert load(file).version == whole
    content = bytearray(data.read_bytes())
    content[len(content) // 8 * 4] ^= 1
    data.write_bytes(content)
    assert load(file).version != whole
    data.write_bytes(content[:-1])
    with pytest.raises(ModelError, match=r"net\.data, is cut short"):
        load(file)
    data.unlink()
    with pytest.raises(ModelError, match=r"net\.data: No such file.*copy it along"):
        load(file)


def test_external_data_comes_only_from_the_models_folder(tmp_path):
    saved(model := graph(), tmp_path / "net.onnx", **EXTERNAL)
    model.graph.initializer[0].external_data[0].value = "../net.data"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside its folder"):
        load(tmp_path / "inner" / "net.onnx")


W = np.eye(2, dtype=np.float32)
BRANCH = "g () => (float[n, 2] z) { z = MatMul(x, w) }"


@pytest.mark.parametrize(
    ("inputs", "body", "weights", "message"),
    [
        ("float[n, 2] x", "y = Relu(x)", W, "no normalisation, convolution or dense layer"),
        ("float[n, 2] x", "y = MatMul(x, w)", W * np.nan, r"hold NaN \(w\)"),
        ("float[n, 2] x", "z = MatMul(x, w) y = Mystery(z)", W, "cannot load it.*Mystery"),
        ("string[n] x", "y = Identity(w)", W, "its input x is string"),
        ("float[n, 2] x, float t", "y = MatMul(x, w)", W, "input t has no axis of samples"),
        ("float[1, 2] x, float[4, 2] h", "y = MatMul(x, w)", W, "x has 1 and h has 4 rows"),
        (
            "float[n, 2] x, bool[1] c",
            f"y = If<then_branch = {BRANCH}, else_branch = {BRANCH}>(c)",
            W,
            "outside its If and Loop nodes",
        ),
    ],
)
def test_a_graph_that_cannot_be_watched_says_why(tmp_path, inputs, body, weights, message):
    model = written(f"net ({inputs}) => (float[n, 2] y) {{ {body} }}", w=weights)
    with pytest.raises(ModelError, match=message):
        load(saved(model, tmp_path / "net.onnx"))


def test_a_network_exported_in_training_mode_is_refused(tmp_path):
    training = exports.export(torch.nn.BatchNorm1d(2), W, dynamic=False)
    with pytest.raises(ModelError, match=r"call model\.eval"):
        load(saved(training, tmp_path / "net.pt2"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.onnx", None, "No such file"),
        ("net.onnx", b"", "neither ONNX nor"),
        ("net.onnx", b"\xff" * 99, "neither ONNX nor"),
        ("net.onnx", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("net.pt2", b"PK\x03\x04", "cut short"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        load(tmp_path / name)


def test_a_state_dict_is_no_exported_model(tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "net.pt2")
    with pytest.raises(ModelError, match="name it as `weights`"):
        load(tmp_path / "net.pt2")


def test_torchscript_is_told_how_to_convert(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "net.pt", "w") as archive:
        for member in ("data.pkl", "constants.pkl", "code/__torch__.py", "version"):
            archive.writestr(f"net/{member}", "3\n")
    for entry in ({"exported": file}, {"factory": "monitor.demo.nets:build", "weights": file}):
        with pytest.raises(ModelError, match=r"TorchScript.*torch\.onnx\.export"):
            load(**entry)


def test_a_program_is_loaded_only_under_its_own_suffix(tmp_path):
    file = saved(program(), tmp_path / "net.pt2").rename(tmp_path / "net.onnx")
    with pytest.raises(ModelError, match=r"must end in \.pt2"):
        load(file)


def test_what_is_lacking_is_named(tmp_path, monkeypatch):
    file = saved(graph(), tmp_path / "net.onnx")
    with pytest.raises(ModelError, match=r"give drift\.weights as numbers"):
        load(file, drift={"weights": "gradient"}, input_shape=[1, 28, 28])
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(ModelError, match="install onnxruntime-gpu"):
        load(file, compute={"device": "cuda"})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match=r"install bn-drift-monitor\[onnx\]"):
        load(file)
