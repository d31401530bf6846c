"""Samples go out to be labelled, and their labels come back."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.torch
from PIL import Image

from monitor.demo.data import CLASSES
from tests.support import blobs
from tests.support.incidents import Cameras, alert_id, api_of
from tests.support.records import parquet

FORMULA = '=HYPERLINK("x";1)<img src=x>'


@pytest.fixture
def cameras(site):
    site.configure(swap={"mode": "off"})
    site.edit_model("day", classes=list(CLASSES))
    cameras = Cameras(site)
    cameras.send("clean", 2)
    cameras.send("noise", 2)
    site.run()
    cameras.send("noise", 3)
    cameras.send("clean", 1, "door")
    site.run()
    return cameras


def export(site, *arguments, name="out"):
    site.cli("export", "-o", site.folder / name, *arguments)
    with (site.folder / name / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(site, rows, label):
    with (sheet := site.folder / "out" / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": label(row)} for row in rows)
    return sheet


def test_an_alerts_whole_episode_is_exported_and_only_fair_labels_count(site, cameras):
    id = alert_id(site)
    rows = export(site, "--alert", id, "--samples", 80, "--fair", 40)
    assert {row["record"] for row in rows} == {f"till/0000{n}.npy" for n in range(3, 8)}
    for row in rows:
        picture = np.array(Image.open(site.folder / "out" / row["file"]))
        assert np.array_equal(picture, cameras.pixels(row["id"])[0])
    right = [row["prediction"] == CLASSES[cameras.label(row["id"])] for row in rows]
    assert sum(right[40:]) < sum(right[:40]), "the hardest hold more mistakes"

    assert "no labels" in site.cli("label", site.folder / "out" / "labels.csv", code=2).err
    sheet = fill_in(site, rows, lambda row: CLASSES[cameras.label(row["id"])] * (row in rows[:70]))
    assert site.cli("label", sheet).out == "Stored 70 labels.\n"
    with api_of(site) as api:
        episode = api.get(f"alerts/{id}/episode")
    served = episode["served"]
    assert (episode["labelled"], served["samples"], served["right"]) == (70, 40, sum(right[:40]))
    again = export(site, "--alert", id, name="again")
    assert not {row["id"][7:] for row in again} & {row["id"][7:] for row in rows[:70]}


def test_a_filled_in_folder_is_labelled_data_for_the_other_commands(site, cameras):
    rows = export(site, "--since", "1h", "--segment", "door")
    fill_in(site, rows, lambda row: cameras.label(row["id"]))
    right = np.mean([row["prediction"] == CLASSES[cameras.label(row["id"])] for row in rows])
    assert len(rows) == 64
    assert site.json("evaluate", site.folder / "out")[0]["accuracy"] == pytest.approx(right)


def test_label_studio_gets_tasks_that_fit_its_interface_and_its_export_reads_back(site, cameras):
    site.edit_model("day", classes=['$a "<b>', *CLASSES[1:]])
    export(site, "--alert", alert_id(site), "--samples", 5)
    tasks = json.loads((site.folder / "out" / "label-studio.json").read_text())
    image, control = ElementTree.parse(site.folder / "out" / "label-studio.xml").getroot()
    choices = [choice.get("value") for choice in control]
    assert (image.tag, control.tag, choices[0]) == ("Image", "Choices", '0 ＄a "<b>')
    for task in tasks:
        (result,) = task["predictions"][0]["result"]
        assert task["data"][image.get("value").removeprefix("$")].startswith("data:image/png")
        assert (result["from_name"], result["to_name"]) == (control.get("name"), image.get("name"))
        assert result["value"]["choices"][0] in choices
        task["annotations"] = [{"result": [result], "was_cancelled": task is tasks[0]}]

    (done := site.folder / "project.json").write_text(json.dumps(tasks))
    assert site.cli("label", done).out == "Stored 4 labels.\n"
    with api_of(site) as api:
        assert api.get(f"alerts/{alert_id(site)}/episode")["served"]["right"] == 4


def test_a_table_is_exported_by_segment_and_hostile_text_stays_text(site):
    safetensors.torch.save_file(blobs.weights(), site.manifest.with_name("table.safetensors"))
    site.manifest.write_text(
        "models: {table: {factory: 'tests.support.blobs:network', weights: table.safetensors}}"
    )
    numbers = ["id", "+x", *(f"x{number}" for number in range(blobs.FEATURES - 3))]
    features = [*numbers, {"name": "plan", "categories": ["free", "@SUM(1)"]}]
    records = {"features": features, "segment": {"field": "region"}}
    site.edit_model("table", classes=[f"-{number}{FORMULA}" for number in range(4)])
    site.configure(model="table", records=records, rules=[], window={"samples": 16})
    columns = dict(zip(numbers, blobs.draw(32).inputs.T.tolist(), strict=False))
    columns |= {"id": [-n for n in range(32)], "plan": ["free", "@SUM(1)"] * 16}
    site.put(parquet(columns | {"region": ["north", FORMULA] * 16}), name="a.parquet")
    site.run()

    rows = export(site, "--since", "1h", "--segment", FORMULA)
    assert sorted(int(row["input.id"]) for row in rows) == list(range(-31, 0, 2))
    assert {(row["segment"], row["plan"]) for row in rows} == {(f"'{FORMULA}", "'@SUM(1)")}
    assert "'+x" in rows[0]
    assert {row["prediction"][:2] for row in rows} == {"'-"}
    assert "they are 0 to 3" in site.cli("label", fill_in(site, rows, lambda _: 4), code=2).err
    assert site.cli("label", fill_in(site, rows, lambda _: 3)).out == "Stored 16 labels.\n"


def test_classes_that_are_named_by_numbers_come_with_a_warning(site, cameras):
    site.edit_model("day", classes=[str(stars) for stars in range(1, 11)])
    said = site.cli("export", "-o", site.folder / "out", "--since", "1h", "--samples", 1).out
    assert "write 0 for the class 1" in said


def test_a_bad_request_is_refused_and_overwrites_nothing(site, cameras):
    out = site.folder / "out"
    for arguments, says in [
        (("-o", out), "give either --alert"),
        (("-o", out, "--alert", 99), "no alert 99"),
        (("-o", out, "--until", "2001-01-01"), "no windows"),
        (("-o", site.spool, "--since", "1h"), "exists"),
    ]:
        assert says in site.cli("export", *arguments, code=2).err
    for path, *_ in cameras.sent:
        path.unlink()
    assert "no longer has" in site.cli("export", "-o", out, "--since", "1h", code=2).err
    assert list(out.iterdir()) == []
