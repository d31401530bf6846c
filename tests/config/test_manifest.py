import re

import pytest

from monitor.config.manifest import load_manifest
from monitor.domain.errors import ConfigError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "zoo [v2]").mkdir()
    return tmp_path / "zoo [v2]"


def read(folder, text, files=()):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()
    (folder / "zoo.yaml").write_text(text)
    return load_manifest(folder / "zoo.yaml")


def test_paths_start_at_the_manifest(folder):
    manifest = read(
        folder, "models: {day: {factory: 'nets:build', weights: a.pt, reference: good}}"
    )
    assert manifest.folder == folder
    assert manifest.models["day"].weights == folder / "a.pt"
    assert manifest.models["day"].reference == (folder / "good",)


def test_defaults_fill_in_and_args_merge_for_the_same_factory(folder):
    text = """
    defaults: {factory: "nets:build", args: {classes: 10, width: 1}, preprocess: {mean: 0.5}}
    models:
      wide: {args: {width: 2}, classes: [cat, dog], serving: {version: 3}}
      other: {factory: "nets:other", preprocess: {mean: [0.5], std: 1}}
    """
    wide, other = read(folder, text).models.values()
    assert (wide.factory, wide.args) == ("nets:build", {"classes": 10, "width": 2})
    assert (wide.class_count, wide.serving.version) == (2, "3")
    assert other.args == {}
    assert other.preprocess == wide.preprocess


@pytest.mark.parametrize(
    ("pattern", "files", "names"),
    [
        ("runs/e*.pt", ["runs/e10.pt", "runs/e9.pt", "runs/e9.log"], ["run-e9", "run-e10"]),
        ("runs/*/best.pt", ["runs/a/best.pt", "runs/b/best.pt"], ["run-a-best", "run-b-best"]),
        ("../*.pt", ["../loss=0.25.pt"], ["run-loss=0.25"]),
        ("net[1].pt", ["net[1].pt", "net1.pt"], ["run"]),
    ],
)
def test_a_glob_gives_a_model_per_file(folder, pattern, files, names):
    text = f"models: {{run: {{factory: 'nets:build', accuracy: 0.9, weights: '{pattern}'}}}}"
    models = read(folder, text, files).models
    assert list(models) == names
    assert all(entry.weights.is_file() and entry.accuracy == 0.9 for entry in models.values())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("weights: a.pt", "models.day.factory: required"),
        ("factory: nets.build", "models.day.factory: write it as module:function"),
        ("factory: 'nets.py:build'", "models.day.factory: write it as module:function"),
        ("factory: 'a:b', weight: a.pt", "models.day.weight: unknown key; did you mean weights?"),
        ("factory: 'a:b', weights: '*.ckpt'", "models.day.weights: no file matches"),
        ("factory: 'a:b', weights: 'a.*'", "models.day: two models would be named day-a"),
        ("factory: 'a:b', accuracy: 91", "models.day.accuracy: should be less than or equal to 1"),
        ("factory: 'a:b', preprocess: {std: 0}", "models.day.preprocess.std: should be greater"),
        ("factory: 'a:b', preprocess: {mean: [124, 116, 104]}", "divide by 255"),
        ("factory: 'a:b', preprocess: {mean: [0, 0, 0], std: [1, 1]}", "preprocess.std: give as"),
        ("factory: 'a:b', preprocess: {timm: resnet18, crop: 8}", "timm does all the steps"),
        ("factory: 'a:b', preprocess: {letterbox: 8, crop: 8}", "preprocess.letterbox: sets"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(folder, entry, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        read(folder, f"models: {{day: {{{entry}}}}}", ["a.pt", "a.safetensors"])


def test_a_zoo_holds_a_thousand_models(folder):
    text = "models: {run: {factory: 'a:b', weights: '*.pt'}}"
    assert len(read(folder, text, [f"{number}.pt" for number in range(1000)]).models) == 1000
    with pytest.raises(ConfigError, match="1,001 models are too many"):
        read(folder, text, ["1000.pt"])


def test_a_mistake_in_the_defaults_is_reported_once(folder):
    with pytest.raises(ConfigError) as error:
        read(folder, "defaults: {factory: 'a:b', layot: NHWC}\nmodels: {a: {}, b: {}}")
    assert str(error.value).endswith("defaults.layot: unknown key; did you mean layout?")
    assert "\n" not in str(error.value)
