"""Causes named from pixels alone, on cuts of two photographs."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from sklearn.datasets import load_sample_images

from monitor.diagnosis.inputs.pixels import NAMES, PixelMeter, PixelRange
from monitor.diagnosis.norms import PropertyNorm, Traits
from monitor.diagnosis.ranking import shift_scores
from monitor.diagnosis.usual import Form, input_changes

RNG = np.random.default_rng(0)


@cache
def cuts(count, seed):
    rng = np.random.default_rng(seed)
    photos = [each[::4, ::4].transpose(2, 0, 1) for each in load_sample_images().images]
    corners = zip(*(rng.integers(most, size=count) for most in (2, 75, 128)), strict=True)
    return np.stack([photos[at][:, y : y + 32, x : x + 32] for at, y, x in corners]) / 255


def traits(images):
    pixels = (255 * images.clip(0, 1)).round().astype(np.uint8)
    return Traits(NAMES, PixelMeter(PixelRange.plain(255))(pixels), np.zeros(len(images), int))


@cache
def norm():
    return PropertyNorm.fit(traits(cuts(1000, 0)))


def changes(images, shifted=True):
    return input_changes(Form.PIXELS, norm(), traits(images), shifted)


def blurred(x):
    return ndimage.gaussian_filter(x, 1.2, axes=(2, 3))


def towards_mean(x, kept):
    return kept * x + (1 - kept) * x.mean(axis=(2, 3), keepdims=True)


FAULTS = {
    "brightness down": lambda x: 0.3 * x,
    "brightness up": lambda x: 0.6 * x + 0.4,
    "contrast down": lambda x: towards_mean(x, 0.3),
    "colour down": lambda x: x.mean(axis=1, keepdims=True).repeat(3, axis=1),
    "sharpness down": blurred,
    "noise up": lambda x: x + RNG.normal(0, 0.12, x.shape),
    "resolution down": lambda x: x[..., ::4, ::4].repeat(4, axis=2).repeat(4, axis=3),
    "blank up": lambda x: 0.02 + RNG.normal(0, 0.004, x.shape),
    "frozen up": lambda x: x[[0] * len(x)],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_and_its_side_effects_are_not(cause):
    found = changes(FAULTS[cause](cuts(256, 1)))
    assert [f"{each.property} {each.direction}" for each in found] == [cause]


def test_two_faults_are_both_named_with_their_sizes():
    clean = cuts(256, 1)
    by_property = {each.property: each for each in changes(0.3 * blurred(clean))}
    assert by_property.keys() == {"brightness", "sharpness"}
    dark = by_property["brightness"]
    assert dark.after == pytest.approx(0.3 * clean.mean(), abs=0.005)
    assert dark.text == f"images are much darker (brightness {dark.before:.2f} to {dark.after:.2f})"


def test_a_fault_of_a_few_frames_is_told_as_such():
    images = cuts(256, 1).copy()
    images[:32] = FAULTS["noise up"](images[:32]) + RNG.normal(0, 0.2, images[:32].shape)
    (change,) = changes(images)
    assert (change.property, change.share) == ("noise", pytest.approx(0.125, abs=0.02))
    assert "% of images are much noisier" in change.text


def test_a_frozen_picture_with_sensor_noise_gets_no_other_cause():
    still = cuts(256, 1)[[3] * 64]
    assert [c.property for c in changes(still + RNG.normal(0, 0.004, still.shape))] == ["frozen"]


def test_another_size_comes_first():
    first, *_ = changes(cuts(256, 1)[..., ::2, ::2])
    assert first.text == "images are smaller (32×32 to 16×16)"


@pytest.mark.parametrize("shifted", [True, None, False])
def test_other_content_gets_no_cause_even_when_the_model_has_found_a_shift(shifted):
    for seed in range(2, 8):
        assert changes(cuts(64, seed)[..., ::-1, :], shifted) == []


def test_a_shifted_eighth_outranks_odd_but_clean_samples():
    rows = RNG.normal(size=(256, 100))
    rows[:32, :10] += 1.5
    rows[-32:] *= 1.5  # further out than the shifted ones, but in no common direction
    assert (np.argsort(-shift_scores(rows))[:32] < 32).mean() >= 0.8
