import sys

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from sklearn import metrics

from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.records import Batch
from monitor.models.zoo import Zoo
from tests.support.site import Site, images

LABELLED = images(count=300)
MEASURES = ("samples", "accuracy", "nll", "brier", "ece")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LABELLED.save(tmp_path / "labelled.npz")
    with Site(tmp_path) as site:
        yield site


def test_figures_before_and_after_temperature_agree_with_scikit_learn(site):
    site.calibrate(day="clean")
    plain, scaled = site.json("evaluate", "labelled.npz")
    assert plain["temperature"] == 1 != scaled["temperature"]
    zoo = Zoo(load_manifest(site.manifest), DriftSettings(), ComputeSettings())
    log_probs, labels = zoo.load("day").measure([Batch(LABELLED.inputs)]).log_probs, LABELLED.labels
    for row in (plain, scaled):
        probs = softmax(log_probs / row["temperature"], axis=1)
        assert (row["model"], row["samples"]) == ("day", 300)
        assert row["accuracy"] == pytest.approx(metrics.accuracy_score(labels, probs.argmax(1)))
        assert row["nll"] == pytest.approx(metrics.log_loss(labels, probs), 1e-4)
        assert row["brier"] == pytest.approx(metrics.brier_score_loss(labels, probs) / 10, 1e-4)
        assert sum(each["samples"] for each in row["reliability"]) == 300
        assert row["thresholds"][0] == {"threshold": 0, "coverage": 1, "accuracy": row["accuracy"]}


def test_plots_are_written_and_nothing_is_stored(site):
    assert "evaluation/reliability.png" in site.cli("evaluate", "labelled.npz").out
    for name in ("reliability", "accuracy-by-threshold"):
        with Image.open(site.folder / "evaluation" / f"{name}.png") as picture:
            assert np.asarray(picture.convert("L")).std() > 0
    assert not (site.folder / "monitor.db").exists()


def test_a_folder_for_each_class_gives_what_the_arrays_do(site):
    few = LABELLED[:80]
    for number, (pixels, label) in enumerate(zip(few.inputs, few.labels, strict=True)):
        (folder := site.folder / "classes" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[0]).save(folder / f"{number}.png")
    parts = few[:7].save(site.folder / "a.npz"), few[7:].save(site.folder / "b.npz")
    (folders,), (arrays,) = site.json("evaluate", "classes"), site.json("evaluate", *parts)
    assert [folders[key] for key in MEASURES] == pytest.approx([arrays[k] for k in MEASURES], 1e-4)


def test_without_matplotlib_the_figures_still_come(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = site.cli("evaluate", "labelled.npz")
    assert "ECE" in result.out
    assert "bn-drift-monitor[plots]" in result.err
    assert "[plots]" in site.cli("evaluate", "labelled.npz", "--plots", "here", code=2).err


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({}, "bad.npz: there are no labels"),
        ({"labels": [0, 10]}, "bad.npz: label 10 is out of range: model day has 10 classes"),
    ],
)
def test_bad_labels_name_the_file_and_the_cause(site, labels, message):
    np.savez(site.folder / "bad.npz", inputs=LABELLED.inputs[:2], **labels)
    assert message in site.cli("evaluate", "labelled.npz", "bad.npz", code=2).err


@pytest.mark.parametrize(
    ("outputs", "message"),
    [("none", "model day gives no class probabilities"), ("probabilities", "outside 0 to 1")],
)
def test_outputs_that_cannot_be_evaluated_name_the_model(site, outputs, message):
    site.edit_model("day", outputs=outputs)
    assert message in site.cli("evaluate", "labelled.npz", code=2).err


def test_a_file_in_place_of_the_plots_folder_is_bad_usage(site):
    result = site.cli("evaluate", "labelled.npz", "--plots", "config.yaml", code=2)
    assert "--plots: cannot write to config.yaml" in result.err
