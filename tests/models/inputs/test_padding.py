"""Padding does not count, and ids are checked."""

import numpy as np
import pytest

from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch
from tests.models.inputs.rig import assert_same, load, on_canvas, padded, unpadded
from tests.models.rig import noise, picture

FORMS = {
    "attention mask": lambda ids, mask: {"input_ids": ids, "attention_mask": mask},
    "float mask": lambda ids, mask: {"input_ids": ids, "attention_mask": mask.astype("f4")},
    "torch's mask": lambda ids, mask: {"ids": ids, "src_key_padding_mask": mask == 0},
    "other ids under the mask": lambda ids, mask: {"x": ids + 7 * (1 - mask), "input_mask": mask},
    "no mask": lambda ids, mask: ids.astype(np.int32),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("bert", {}),
        ("bert", {"drift": {"rank_ratio": 0.5}}),
        ("Encoder", {"preprocess": {"pad_id": 0}}),
        ("Encoder", {"preprocess": {"pad_id": 0}, "args": {"batch_first": False}}),
        ("TextCnn", {}),
    ],
)
def test_padded_tokens_measure_as_the_sentences_alone(name, entry, form):
    model = load(name, **entry)
    expected = model.measure(unpadded())
    for width in (12, 16, 64):
        seen = model.measure([Batch(FORMS[form](*padded(width)))])
        assert_same(seen, expected)
        np.testing.assert_allclose(seen.log_probs, expected.log_probs, atol=1e-4)


@pytest.mark.parametrize(("name", "pad_id"), [("Encoder", 0), ("TextCnn", None)])
def test_padding_on_the_left_does_not_count_either(name, pad_id):
    model = load(name, preprocess={"pad_id": pad_id})
    assert_same(model.measure([Batch(padded(20, left=True)[0])]), model.measure(unpadded()))


def test_a_sample_that_is_all_padding_still_has_moments():
    assert load("bert").measure([Batch(np.zeros((2, 8), np.int64))]).count.all()


def test_realigning_ignores_padding():
    model = load("bert")
    expected = model.measure(unpadded()[:3]).tally().moments
    short, long = (model.realign([Batch(padded(width)[0])], expected) for width in (12, 64))
    np.testing.assert_allclose(short, long, atol=1e-4)


@pytest.mark.parametrize("images", [noise(3, 3, 20, 14), np.stack([picture(20, 14)] * 2)])
@pytest.mark.parametrize("entry", [{}, {"preprocess": {"resize": [16, 16]}}])
def test_padded_images_measure_as_the_images_alone(images, entry):
    model = load("Framed", **entry)
    for side in (20, 48):
        assert_same(model.measure([Batch(on_canvas(images, side))]), model.measure([Batch(images)]))


def test_a_network_of_one_size_is_measured_under_the_mask():
    images, layers = noise(3, 3, 20, 14), {"layers": ["body.1"]}
    fixed = load("Framed", input_shape=[3, 48, 48], drift=layers)
    expected = load("Framed", drift=layers).measure([Batch(images)])
    assert_same(fixed.measure([Batch(on_canvas(images, 48))]), expected)


@pytest.mark.parametrize("stray", [50, -1])
def test_an_id_out_of_range_is_refused_before_its_lookup(stray):
    model = load("bert")
    with pytest.raises(BadRecord, match=f"id {stray} is out of range.* 0 to 49"):
        model.measure([Batch(np.array([[3, stray, 4]]))])
    with pytest.raises(BadRecord, match=r"id 2 is out of range.* 0 to 1"):
        model.measure([Batch({"input_ids": np.array([[3]]), "token_type_ids": np.array([[2]])})])
    assert len(model.measure(unpadded())) == 6
