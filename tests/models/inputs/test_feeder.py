from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from structlog.testing import capture_logs

from monitor.config.manifest import ModelEntry
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.records import UNNAMED, Batch
from monitor.models.backends.eager.signature import signature_of
from monitor.models.inputs.feeder import Feeder
from tests.models import nets
from tests.models.rig import layer_scores, load, noise, picture
from tests.support.records import memory_under

PIXELS = np.stack([picture(10, 14, seed) for seed in range(3)])


def fed(batch, channels=3, layout="NCHW", **preprocess):
    batch = batch if isinstance(batch, Batch) else Batch(batch)
    entry = ModelEntry(preprocess=preprocess, layout=layout)
    feeder = Feeder("net", entry, signature_of(nets.cnn(channels)), Path())
    return torch.cat([feed.inputs[UNNAMED] for feed in feeder.passes([batch])]).numpy()


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">i2"),
        lambda x: x[::-1].copy()[::-1],
        np.asfortranarray,
        read_only,
    ],
)
def test_any_numeric_array_scores_the_same(convert):
    model, inputs = load(), noise(3, 3, 8, 8).round()
    assert layer_scores(model, convert(inputs)) == layer_scores(model, inputs)


def test_floats_skip_preprocess():
    inputs = noise(2, 3, 9, 9)
    np.testing.assert_array_equal(fed(inputs, resize=4, mean=0.5), inputs)


def test_uint8_is_scaled_then_normalised_in_the_models_channel_order():
    found = fed(PIXELS, channel_order="bgr", mean=[0.1, 0.2, 0.3], std=0.5)
    mean = np.array([0.1, 0.2, 0.3])[:, None, None]
    np.testing.assert_allclose(found, (PIXELS[:, ::-1] / 255 - mean) / 0.5, atol=1e-6)


def test_a_tensor_and_separate_images_are_fed_alike():
    np.testing.assert_array_equal(fed(tuple(PIXELS), resize=7), fed(PIXELS, resize=7))


def test_the_records_layout_wins_over_the_manifests():
    last = PIXELS.transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(fed(last, layout="NHWC"), fed(PIXELS))
    np.testing.assert_array_equal(fed(Batch(last, layout="NHWC")), fed(PIXELS))
    np.testing.assert_array_equal(fed(Batch(PIXELS, layout="NCHW"), layout="NHWC"), fed(PIXELS))


@pytest.mark.parametrize("preprocess", [{"resize": 8}, {"mean": [0.1, 0.2, 0.3]}])
def test_channels_last_without_saying_so_gets_a_hint(preprocess):
    with pytest.raises(BadRecord, match="layout: NHWC"):
        fed(PIXELS.transpose(0, 2, 3, 1), **preprocess)


def test_grey_and_colour_suit_either_model():
    grey = PIXELS[:, :1]
    colour = grey.repeat(3, axis=1)
    np.testing.assert_array_equal(fed(grey), fed(colour))
    np.testing.assert_array_equal(fed(colour, channels=1), fed(grey, channels=1))
    np.testing.assert_array_equal(fed(grey[:, 0], channels=1), fed(grey, channels=1))


def test_images_of_many_bands_are_resized_band_by_band():
    bands = np.concatenate([PIXELS, PIXELS], axis=1)
    np.testing.assert_array_equal(fed(bands, channels=6, resize=5)[:, 3:], fed(PIXELS, resize=5))


@pytest.mark.parametrize("size", [(10, 14), (33, 20), (5, 6), (21, 21)])
@pytest.mark.parametrize(("resize", "crop"), [(16, 13), ((9, 12), 8), (8, (11, 10))])
def test_resize_and_crop_match_torchvision(size, resize, crop):
    from torchvision.transforms import functional

    image = Image.fromarray(picture(*size).transpose(1, 2, 0))
    expected = functional.to_tensor(functional.center_crop(functional.resize(image, resize), crop))
    np.testing.assert_array_equal(fed(picture(*size)[None], resize=resize, crop=crop)[0], expected)


def test_letterbox_keeps_the_aspect_and_pads_evenly():
    found = fed(np.full((1, 3, 10, 20), 255, np.uint8), letterbox=8, fill=51)
    np.testing.assert_allclose(found[0, 0, :, 0], [0.2, 0.2, 1, 1, 1, 1, 0.2, 0.2])


@pytest.mark.parametrize(
    ("preprocess", "shape"),
    [
        ({"resize": 64}, (64, 3200)),
        ({"resize": 256, "crop": 224}, (224, 224)),
        ({"letterbox": 32}, (32, 32)),
        ({"timm": "resnet18"}, (224, 224)),
    ],
)
def test_an_extreme_aspect_ratio_stays_bounded(preprocess, shape):
    assert fed(np.zeros((1, 3, 1, 500_000), np.uint8), **preprocess).shape == (1, 3, *shape)


@pytest.mark.parametrize(("length", "kept"), [(100, 100), (101, 100)])
def test_an_image_over_fifty_times_as_long_as_wide_is_cut(length, kept):
    assert fed(np.zeros((1, 3, 2, length), np.uint8), resize=2).shape == (1, 3, 2, kept)


@pytest.mark.parametrize(
    ("shape", "dtype", "preprocess"),
    [
        ((2**25 + 1,), np.uint8, {}),
        ((2**25 + 1,), np.float16, {}),
        ((3, 3344, 3345), np.uint8, {}),
        ((513, 1, 1), np.uint8, {"resize": 256}),
        ((3, 1, 2**20 + 1), np.uint8, {"letterbox": 32}),
    ],
)
def test_a_sample_just_too_large_is_refused_before_it_is_copied(shape, dtype, preprocess):
    with memory_under(1 << 20), pytest.raises(BadRecord) as refusal:
        fed(np.broadcast_to(dtype(0), (1, *shape)), channels=2, **preprocess)
    assert refusal.value.cause is Cause.OVERSIZED


def test_the_largest_sample_passes():
    assert fed(np.broadcast_to(np.float32(0), (1, 2**25))).shape == (1, 2**25)


def test_a_callable_takes_a_pillow_image():
    white = np.full((1, 1, 20, 30), 255, np.uint8)
    found = fed(white, callable="tests.models.nets:halve")
    np.testing.assert_array_equal(found, np.full((1, 3, 8, 8), 0.5))


def test_an_unknown_timm_model_is_a_model_error():
    with pytest.raises(ModelError, match="timm has no such model"):
        fed(PIXELS, timm="resnet1")


@pytest.mark.parametrize(
    "raw",
    [
        PIXELS * 1.0,
        PIXELS * 257.0,
        PIXELS - 127.5,
        PIXELS.astype(np.int64),
        np.concatenate([np.zeros_like(PIXELS), PIXELS], dtype=np.float16),
    ],
    ids=["0-255", "16-bit", "centred", "integers", "dark at first"],
)
def test_unnormalised_pixels_get_one_warning(raw):
    model = load()
    with capture_logs() as logs:
        layer_scores(model, PIXELS, PIXELS / 255, noise(2, 3, 8, 8))
        assert logs == []
        layer_scores(model, raw, raw)
    assert ["0-255" in entry["event"] for entry in logs] == [True]


@pytest.mark.parametrize("preprocess", [{}, {"resize": 64}, {"resize": 256, "crop": 224}])
def test_a_batch_of_batch_size_is_exactly_one_pass(preprocess):
    feeder = Feeder("net", ModelEntry(preprocess=preprocess), signature_of(nets.cnn()), Path())
    for sample in (picture(100, 100), picture(100, 300), noise(3, 100, 100)):
        size = feeder.batch_size(Batch(sample[None]))
        passes = feeder.passes([Batch(np.stack([sample] * (size + 1)))])
        assert [len(x) for x in passes] == [size, 1]
