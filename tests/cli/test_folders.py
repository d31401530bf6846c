"""Folders of images: when they are classes, when cameras, and labels in a CSV beside them."""

import numpy as np
import pytest
import safetensors.torch
from PIL import Image

from tests.support import blobs
from tests.support.site import images

FEW = images(count=60)


def save(folder, names):
    """Image `n` goes to the subfolder `names[n]`."""
    for number, (pixels, name) in enumerate(zip(FEW.inputs, names, strict=True)):
        (folder / str(name)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[0]).save(folder / str(name) / f"{number}.png")
    return folder


@pytest.fixture
def two_classes(site):
    """A function that saves a reference, whose folders' names say nothing of its samples."""
    state = {name: value.clone() for name, value in blobs.weights().items()}
    state |= {name: state[name][:2] for name in ("3.weight", "3.bias")}
    safetensors.torch.save_file(state, site.manifest.with_name("two.safetensors"))
    site.manifest.write_text(
        "models: {day: {factory: 'tests.support.blobs:network', args: {classes: 2},"
        " weights: two.safetensors}}"
    )

    def reference(*names):
        for seed, name in enumerate(names):
            (site.folder / "good" / name).mkdir(parents=True)
            np.save(site.folder / "good" / name / "a.npy", blobs.draw(300, seed=seed).inputs)
        return site.folder / "good"

    return reference


def test_two_cameras_are_not_taken_for_two_classes(site, two_classes):
    good = two_classes("door", "till")
    assert "classes, or segments" in site.cli("calibrate", good, code=2).err
    assert site.json("calibrate", good, "--subfolders", "segments")[0]["accuracy"] is None
    assert "no better than chance" in site.cli("calibrate", good, "--subfolders", "classes").err
    site.edit_model("day", classes=["empty", "person"])
    assert site.json("calibrate", good)[0]["accuracy"] is None
    site.edit_model("day", classes=["door", "window"])
    assert "classes, or segments" in site.cli("calibrate", good, code=2).err


@pytest.mark.parametrize("names", [("0", "1"), ("Person", "empty")])
def test_folders_are_classes_when_their_names_say_so(site, two_classes, names):
    site.edit_model("day", classes=["empty", "person"])
    assert site.json("calibrate", two_classes(*names))[0]["labelled"]


@pytest.mark.parametrize("are_classes", [True, False])
def test_a_manifests_reference_is_calibrated_on_without_an_answer(site, two_classes, are_classes):
    good, drawn = two_classes(), blobs.draw(600, seed=0)
    for index, name in enumerate(("cat", "dog")):
        (good / name).mkdir(parents=True)
        mine = drawn.labels == index if are_classes else np.arange(600) % 2 == index
        np.save(good / name / "a.npy", drawn.inputs[mine])
    site.edit_model("day", reference=str(good))
    assert site.json("calibrate", "--all")[0]["labelled"] is are_classes


def test_evaluate_sorts_folders_as_image_folder_does(site, monkeypatch):
    monkeypatch.setattr("monitor.cli.commands.evaluate.find_spec", lambda name: None)
    (expected,) = site.json("evaluate", FEW.save(site.folder / "same.npz"))
    site.edit_model("day", classes=10)
    names = sorted(map(str, range(1, 11)))
    folder = save(site.folder / "cls", [names[label] for label in FEW.labels])
    (folder / "classes.csv").write_text("id,class_name\nfirst,1\n")
    assert site.json("evaluate", folder)[0]["nll"] == pytest.approx(expected["nll"], 1e-4)


def test_evaluate_takes_folders_for_only_some_of_the_classes(site, monkeypatch):
    monkeypatch.setattr("monitor.cli.commands.evaluate.find_spec", lambda name: None)
    labels = np.where(FEW.labels < 5, 3, 7)
    np.savez(site.folder / "same.npz", inputs=FEW.inputs, labels=labels)
    (expected,) = site.json("evaluate", site.folder / "same.npz")
    (found,) = site.json("evaluate", save(site.folder / "cls", labels))
    assert found["nll"] == pytest.approx(expected["nll"], 1e-4)


def test_evaluate_takes_a_csv_of_file_names_and_labels(site, monkeypatch):
    monkeypatch.setattr("monitor.cli.commands.evaluate.find_spec", lambda name: None)
    (expected,) = site.json("evaluate", FEW.save(site.folder / "same.npz"))
    folder = save(site.folder / "photos", ["images"] * len(FEW))
    forms = ["images/{}.png", "{}.png", "{}", "C:\\photos\\images\\{}.png"]
    rows = [f"{forms[n % 4].format(n)};{label}" for n, label in enumerate(FEW.labels)]
    (listing := folder / "labels.csv").write_text("\n".join(["File name;Label", *rows]))
    for path in (folder, listing):
        assert site.json("evaluate", path)[0]["nll"] == pytest.approx(expected["nll"], 1e-4)
    listing.write_text("\r\n".join(f"{n}.png,{label}" for n, label in enumerate(FEW.labels)))
    assert site.json("evaluate", folder)[0]["nll"] == pytest.approx(expected["nll"], 1e-4)
    listing.write_text("file,label\nabsent.png,1\n")
    assert "line 2: no image" in site.cli("evaluate", folder, code=2).err


def test_send_gives_the_segments_that_the_spool_would(site):
    today = site.folder / "today"
    for folder in ("", "door", "site/gate/2030-01-02"):
        (today / folder).mkdir(parents=True, exist_ok=True)
        images().save(today / folder / "a.npz")
    site.cli("send", today)
    site.cli("send", today / "door", "--segment", "till")
    site.cli("send", today / "door/a.npz")
    site.run()
    segments = sorted(window["segment"] for window in site.json("history"))
    assert segments == ["", "", "door", "site/gate", "till"]
