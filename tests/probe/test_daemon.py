"""A served model's probe, read by the daemon."""

import json

import numpy as np
import pytest
import safetensors.numpy
import torch

from monitor.baseline.shift.responses import of_outputs
from monitor.config.manifest import load_manifest
from monitor.models.factories import build
from monitor.models.weights import load_weights
from monitor.probe import attach, delivery
from tests.support.site import WINDOW, Site, images


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


def served(site, name):
    """A zoo model as its server holds it, and that server's preprocessing."""
    manifest = load_manifest(site.manifest)
    entry = manifest.models[name]
    model = build(entry.factory, entry.args, manifest.folder).eval()
    load_weights(model, entry.weights)
    mean, std = entry.preprocess.mean[0], entry.preprocess.std[0]
    return model, lambda pixels: torch.tensor((pixels / 255 - mean) / std, dtype=torch.float32)


def serve(site, name, shift, windows, to=None, **options):
    """Serve some windows of images through a probed model, and return the images."""
    model, preprocess = served(site, name)
    pixels = images(shift, windows * WINDOW).inputs
    with attach(model, to or site.spool, samples=WINDOW, max_age=3600, **options):
        for batch in preprocess(pixels).split([1, 15, *[16] * (4 * windows - 1)]):
            model(batch)
    return pixels


def test_moments_score_as_the_inputs_would_but_cannot_select(site):
    np.save(site.folder / "same.npy", serve(site, "day", "night", windows=2))
    site.run()
    expected = site.json("score", site.folder / "same.npy")
    for stored, scored in zip(site.json("history"), expected, strict=True):
        assert stored["layers"] == pytest.approx(scored["layers"], rel=1e-4)
    assert [alert["state"] for alert in site.json("alerts")] == ["firing"]
    (decision,) = site.json("swaps")
    assert decision["state"] == "kept"
    assert "inputs" in decision["reason"]


def test_forwarded_inputs_let_selection_swap(site):
    serve(site, "day", "night", windows=2, input_share=0.5)
    site.run()
    assert site.decisions() == [("day", "night", "active")]


def test_moments_of_another_version_are_rejected(site):
    serve(site, "night", "night", windows=1)
    site.run()
    assert (site.status["samples"], site.status["rejected_records"]) == (0, 1)


def both_ways(site, shift, **options):
    """The window that the probe gives, and the one that its inputs give."""
    np.save(site.folder / "same.npy", serve(site, "day", shift, windows=1, **options))
    site.run()
    return site.json("history")[-1], site.json("score", site.folder / "same.npy")[0]


def assert_judged_alike(probed, scored):
    for signal in ("adjusted_drift", "effect_size", "class_mix_change", "confidence", "entropy"):
        assert probed[signal] == pytest.approx(scored[signal], rel=1e-2, abs=1e-3), signal
    for signal in ("p_value", "confidence_p_value"):
        assert np.log(probed[signal]) == pytest.approx(np.log(scored[signal]), rel=0.02, abs=0.02)


def test_a_probed_window_is_judged_as_its_inputs_are_however_it_is_cut(site, monkeypatch):
    site.calibrate(day="clean")
    # Of a classifier's responses a probe sends only the outputs, so the daemon is held to those.
    monkeypatch.setattr("monitor.baseline.baseline.responses", lambda m: of_outputs(m.log_probs))
    assert_judged_alike(*both_ways(site, "clean"))
    assert_judged_alike(*both_ways(site, "night"))
    monkeypatch.setattr(delivery, "RECORD_BYTES", 40_000)
    assert_judged_alike(*both_ways(site, "clean"))
    assert len(list(site.spool.iterdir())) > 3


def test_a_released_probes_record_gets_the_pooled_tests(site):
    def as_released(record, segment):
        arrays = safetensors.numpy.load(record)
        names = ("probe", "version", "layout", "samples", "count", "mean", "var")
        site.put(safetensors.numpy.save({name: arrays[name] for name in names}))

    site.calibrate(day="clean")
    probed, scored = both_ways(site, "night", to=as_released)
    assert probed["drift"] == pytest.approx(scored["drift"], rel=1e-4)
    assert probed["p_value"] < 1e-3
    assert "confidence" not in probed


def test_delayed_labels_find_the_probes_predictions(site):
    site.configure(labels={})
    batch, (model, preprocess) = images(), served(site, "day")
    x, labels = preprocess(batch.inputs), batch.labels.tolist()
    with attach(model, site.spool, samples=16) as probe:
        with probe.ids("upload"):  # one request, over two calls and two records
            model(x[:20]), model(x[20:30])
        with probe.ids(torch.arange(30, WINDOW)):  # a batch of many requests
            model(x[30:])
    lines = [{"id": row, "label": labels[row]} for row in range(30, WINDOW)]
    lines.append({"id": "upload", "labels": labels[:30]})
    (site.folder / "labels.jsonl").write_text("\n".join(map(json.dumps, lines)))
    site.cli("label", site.folder / "labels.jsonl")
    site.run()
    (window,), (expected,) = (
        site.json("history"),
        site.json("score", batch.save(site.folder / "a.npz")),
    )
    for signal in ("accuracy", "nll", "brier", "ece", "labelled_samples"):
        assert window[signal] == pytest.approx(expected[signal], rel=1e-4)
