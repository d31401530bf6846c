"""Accuracy on the timeline: estimated without labels, and true once they arrive."""

import json

import pytest

from tests.support.site import images


def label_lines(batches):
    return "\n".join(json.dumps({"id": n, "labels": b.labels.tolist()}) for n, b in batches.items())


def test_delayed_labels_give_what_labels_in_the_record_would(site):
    site.configure(labels={"source": {"type": "directory", "path": "labels", "settle": "0s"}})
    batches = {"a": images(count=100), "b": images("night", 28)}
    for name, batch in batches.items():
        site.put(batch.inputs, name=name)
        batch.save(site.folder / f"{name}.npz")
    site.run()
    assert not any("accuracy" in window for window in site.json("history"))
    (site.folder / "labels" / "good.jsonl").write_text(label_lines(batches))
    (site.folder / "labels" / "bad.csv").write_text("id,label\na,shirt\n")
    site.run()
    inline = site.json("score", site.folder / "a.npz", site.folder / "b.npz")
    for window, expected in zip(site.json("history"), inline, strict=True):
        for signal in ("accuracy", "nll", "brier", "ece", "labelled_samples"):
            assert window[signal] == pytest.approx(expected[signal], rel=1e-4)
    assert [row["file"] for row in site.json("rejections")] == ["bad.csv"]


def test_only_labels_reveal_a_change_of_labels_and_they_may_come_first(site):
    wrong = {"name": "wrong", "signal": "accuracy", "below": 0.5}
    site.configure(labels={}, rules=[*site.stream["rules"], wrong])
    batch = images()
    batch.labels[:] = (batch.labels + 1) % 10
    (site.folder / "labels.json").write_text(label_lines({"a": batch}))
    site.cli("label", site.folder / "labels.json")
    site.put(batch.inputs, name="a")
    site.run()
    assert [(a["rule"], a["state"]) for a in site.json("alerts")] == [("wrong", "firing")]


def test_labels_need_predictions_to_be_kept(site):
    (site.folder / "labels.json").write_text('{"id": "a", "label": 1}')
    assert "labels: {}" in site.cli("label", site.folder / "labels.json", code=2).err


def test_the_estimate_tracks_the_truth_and_drives_a_rule(site):
    harm = {"name": "harm", "signal": "estimated_accuracy", "below": 0.72, "for_windows": 2}
    site.configure(rules=[harm], window={"samples": 256})
    site.calibrate(day="clean")
    for seed, shift in enumerate(("clean", "night", "night")):
        images(shift, 256, seed).save(site.spool / f"{seed}.npz")
    site.run()
    for window in site.json("history"):
        estimate = window["estimated_accuracy"]
        assert window["estimated_accuracy_low"] < estimate < window["estimated_accuracy_high"]
        assert window["estimate_error"] == pytest.approx(estimate - window["accuracy"])
    assert abs(site.json("history")[0]["estimate_error"]) < 0.06
    assert [(a["rule"], a["state"]) for a in site.json("alerts")] == [("harm", "firing")]


def test_estimates_are_made_only_as_often_as_asked(site):
    site.configure(estimate={"every": "1h"})
    site.calibrate(day="clean")
    site.feed("clean", 3)
    site.run()
    known = [window["estimated_accuracy"] is not None for window in site.json("history")]
    assert known == [False, False, True]


def test_a_few_delayed_labels_narrow_the_estimate(site):
    site.configure(labels={}, window={"samples": 256}, rules=[])
    site.calibrate(day="clean")
    batch = images("night", 256)
    site.put(batch.inputs[:32], name="a")
    site.put(batch.inputs[32:], name="b")
    site.run()
    (site.folder / "labels.json").write_text(label_lines({"a": batch[:32]}))
    site.cli("label", site.folder / "labels.json")
    site.run()
    (window,) = site.json("history")
    (truth,) = site.json("score", batch.save(site.folder / "whole.npz"))
    low, high = window["combined_accuracy_low"], window["combined_accuracy_high"]
    assert low < truth["accuracy"] < high
    assert high - low < window["estimated_accuracy_high"] - window["estimated_accuracy_low"]
    assert "combined_accuracy" not in truth


def test_an_estimate_can_pool_the_windows_of_an_episode(site):
    site.configure(window={"samples": 32}, rules=[])
    site.configure(estimate={"pool_episode": True, "every": "0s", "max_samples": 96})
    site.calibrate(day="clean")
    for seed, shift in enumerate(["clean"] * 2 + ["night"] * 4):
        site.put(images(shift, 32, seed).inputs)
    site.run()
    pooled = [window.get("pooled_samples") for window in site.json("history")]
    assert pooled == [None, 64, None, 64, 96, 96]
