"""Scores against a plain float64 computation of the formulas."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from monitor.domain.records import Batch
from tests.models import plain
from tests.models.rig import layer_scores, load, noise, picture, scores_of, tally_of

SMALL = {
    "2d": ("cnn", {}, (3, 16, 16)),
    "tabular": ("tabular", {}, (5,)),
    "1d": ("signals", {}, (2, 20)),
    "3d": ("volumes", {}, (2, 4, 5, 6)),
    "sync, frozen and fused": ("kinds", {}, (3, 8, 8)),
    "dead channels": ("dead", {}, (3, 16, 16)),
    **{
        quirk: ("Odd", {"quirk": quirk}, (3, 10, 10))
        for quirk in ("twice", "keyword", "view", "regions", "in place")
    },
}


def assert_parity(model, inputs, rank_ratio=1.0):
    expected = plain.scores(model.module, inputs, rank_ratio)
    for records in ([inputs], np.split(inputs, len(inputs))):
        moments = tally_of(model, *records).moments
        for metric, layers in expected.items():
            assert scores_of(moments, metric) == pytest.approx(layers, rel=1e-4, abs=0)


def pretrained(name, **options):
    args = {"model_name": f"hf-hub:timm/{name}", "pretrained": True}
    return load("timm:create_model", args=args, **options)


def jpegs(*sizes):
    files = [io.BytesIO() for _ in sizes]
    for seed, (file, size) in enumerate(zip(files, sizes, strict=True)):
        Image.fromarray(picture(*size, seed).transpose(1, 2, 0)).save(file, "JPEG")
    return [Image.open(file) for file in files]


@pytest.mark.parametrize("rank_ratio", [1.0, 0.5, 0.01])
@pytest.mark.parametrize("case", SMALL)
@pytest.mark.slow
def test_small_networks(case, rank_ratio):
    factory, args, shape = SMALL[case]
    model = load(factory, {"rank_ratio": rank_ratio}, args=args)
    assert_parity(model, noise(128 if rank_ratio == 1 else 16, *shape), rank_ratio)


@pytest.mark.parametrize(("mean", "deviation"), [(100, 0.1), (0, 1e-3), (3.9, 1), (-3e4, 500)])
def test_large_means_and_tiny_scores_keep_their_precision(mean, deviation):
    model = load("bare_norm", args={"mean": mean, "var": deviation**2})
    inputs = mean + deviation * (noise(16, 3, 160, 160) - 0.19)
    assert_parity(model, inputs)


@pytest.mark.parametrize(("mean", "value"), [(0, 0.7), (3.9, 4.9), (100, 100.7)])
def test_flat_frames_keep_their_precision(mean, value):
    model = load("bare_norm", args={"mean": mean, "var": 1})
    assert_parity(model, np.full((4, 3, 400, 400), value, np.float32))


@pytest.mark.parametrize("value", [-2.1, 0.3, 2.4])
@pytest.mark.slow
def test_blank_frames_in_a_pretrained_network(value):
    assert_parity(pretrained("resnet18.a1_in1k"), np.full((2, 3, 224, 224), value, np.float32))


@pytest.mark.parametrize(
    ("name", "samples", "side", "rank_ratio"),
    [
        ("resnet18.a1_in1k", 128, 32, 1.0),
        ("resnet18.a1_in1k", 2, 224, 0.5),
        ("resnet50.a1_in1k", 2, 224, 1.0),
        ("resnet50.a1_in1k", 2, 128, 0.25),
    ],
)
@pytest.mark.slow
def test_pretrained_resnets(name, samples, side, rank_ratio):
    pixels = np.stack([picture(side, side, seed) for seed in range(samples)])
    inputs = ((pixels / 255 - 0.45) / 0.225).astype(np.float32)
    assert_parity(pretrained(name, drift={"rank_ratio": rank_ratio}), inputs, rank_ratio)


def assert_same_as_processor(model, processor):
    images = jpegs((240, 320), (501, 333), (60, 95))
    own = torch.stack([processor(image) for image in images]).numpy()
    decoded = tuple(np.asarray(image).transpose(2, 0, 1) for image in images)
    assert layer_scores(model, decoded) == pytest.approx(layer_scores(model, own), rel=1e-5)


IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


@pytest.mark.parametrize(
    "preprocess",
    [
        {"timm": "resnet18.a1_in1k"},
        {"timm": "hf-hub:timm/resnet18.a1_in1k"},
        {"resize": 235, "crop": 224, "interpolation": "bicubic", **IMAGENET},
    ],
)
def test_jpegs_score_as_through_timms_transform(preprocess):
    import timm

    model = pretrained("resnet18.a1_in1k", preprocess=preprocess)
    config = timm.data.resolve_model_data_config(model.module)
    assert_same_as_processor(model, timm.data.create_transform(**config))


def test_jpegs_score_as_through_the_hugging_face_processor():
    from transformers import AutoImageProcessor

    name = "microsoft/resnet-50"
    model = load(
        "transformers:AutoModelForImageClassification.from_pretrained",
        args={"pretrained_model_name_or_path": name},
        preprocess={"huggingface": name},
    )
    processor = AutoImageProcessor.from_pretrained(name)
    assert_same_as_processor(model, lambda x: processor(x, return_tensors="pt").pixel_values[0])
    assert model.measure([Batch(picture(64, 64)[None])]).log_probs.shape == (1, 1000)
