"""What a person sees of a sample is what was sent."""

import numpy as np
import pytest

from monitor.config.manifest import ModelEntry
from monitor.config.stream.records import DecodeSettings
from monitor.domain.records import Batch, as_text
from monitor.examples.display import MAX_TEXT, show
from tests.support.records import decode, pixels_of

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 3, 10, 12), np.uint8)
MEAN, STD = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
NORMALISED = (PIXELS / 255 - MEAN[:, None, None]) / STD[:, None, None]


def shown(*batches, decoding=None, **entry):
    return show(batches, decoding or DecodeSettings(), ModelEntry(factory="a:b", **entry))


def pixels(each):
    return pixels_of(each.image)


@pytest.mark.parametrize(
    ("batch", "entry"),
    [
        (Batch(PIXELS), {}),
        (Batch(PIXELS.transpose(0, 2, 3, 1), layout="NHWC"), {}),
        (Batch(PIXELS.transpose(0, 2, 3, 1)), {"layout": "NHWC"}),
        (Batch(tuple(PIXELS), layout="NCHW"), {"layout": "NHWC"}),
        (Batch({"pixel_mask": np.ones((2, 10, 12), int), "pixel_values": PIXELS}), {}),
        (Batch(PIXELS / 255), {}),
        (Batch(PIXELS.astype(np.float32)), {}),
        (Batch(NORMALISED), {"preprocess": {"mean": list(MEAN), "std": list(STD)}}),
        (Batch(PIXELS[:, ::-1] / 255), {"preprocess": {"channel_order": "bgr"}}),
    ],
)
def test_an_image_keeps_its_pixels_in_every_form(batch, entry):
    found = np.stack([pixels(each) for each in shown(batch, **entry)])
    assert np.array_equal(found, PIXELS.transpose(0, 2, 3, 1))


def test_a_dark_tensor_of_unknown_scale_is_not_brightened():
    usual, dark = shown(Batch(NORMALISED[:1]), Batch(NORMALISED[:1] / 10 - 1.5))
    assert pixels(dark).mean() < pixels(usual).mean() / 2


def test_a_large_frame_becomes_a_thumbnail():
    (frame,) = shown(Batch(np.zeros((1, 1080, 1920), np.uint8)))
    assert pixels(frame).shape == (108, 192)


def test_a_row_shows_in_the_units_and_words_that_were_sent():
    features = [
        {"name": "amount", "mean": 5000, "std": 300},
        {"name": "plan", "categories": ["free", "plus"], "one_hot": True},
        {"name": "land", "categories": ["fr", "de"], "mean": 1, "std": 3},
    ]
    batch = decode(b"amount,plan,land\n12.5,plus,de\n-70000,team,it\n", features=features)
    rows = shown(batch, decoding=DecodeSettings(features=features))
    assert [row.fields for row in rows] == [
        {"amount": "12.5", "plan": "plus", "land": "de"},
        {"amount": "-70000", "plan": "(other)", "land": "(other)"},
    ]


def test_text_is_text_and_other_tensors_are_numbers():
    markup, long = shown(Batch(as_text(["<b>\ud800</b>", "a" * 5000])))
    assert (markup.text, markup.image, len(long.text)) == ("<b>?</b>", None, MAX_TEXT + 1)
    (ids,) = shown(Batch({"input_ids": np.array([[7, 8]]), "attention_mask": np.ones((1, 2))}))
    assert ids.fields == {"input_ids": "7 8"}
    (signal,) = shown(Batch(np.zeros((1, 2, 500), np.float32)))
    assert signal.fields["values"].endswith("0 0 … (2 × 500)")
