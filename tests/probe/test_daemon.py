"""A served model's probe, read by the daemon."""

import numpy as np
import pytest
import torch

from monitor.config.manifest import load_manifest
from monitor.models.factories import build
from monitor.models.weights import load_weights
from monitor.probe import attach
from tests.support.site import WINDOW, Site, images


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


def serve(site, name, shift, windows, **options):
    """Serve some windows of images through a probed model, and return the images."""
    manifest = load_manifest(site.manifest)
    entry = manifest.models[name]
    model = build(entry.factory, entry.args, manifest.folder).eval()
    load_weights(model, entry.weights)
    pixels = images(shift, windows * WINDOW).inputs
    inputs = (pixels / 255 - entry.preprocess.mean[0]) / entry.preprocess.std[0]
    with attach(model, site.spool, samples=WINDOW, max_age=3600, **options):
        for batch in torch.tensor(inputs, dtype=torch.float32).split(16):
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
