"""Changes are named by every route that inputs take to a model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from monitor.baseline.baseline import Baseline
from monitor.config.stream.records import Feature
from monitor.demo import data
from monitor.domain.records import Batch, as_text
from monitor.records.tables.features import encoded
from monitor.scoring.calibration import calibrate
from monitor.scoring.diagnosing.examination import examine
from monitor.scoring.diagnosing.learning import learn_usual
from monitor.scoring.scorer import Scorer, Scorers
from tests.exported import exports
from tests.models.inputs.rig import load
from tests.support import blobs
from tests.support.site import images

STEPS = {"mean": [0.29], "std": [0.35]}


def normalised(pixels):
    return ((pixels / 255 - 0.29) / 0.35).astype(np.float32)


def calibrated(model, reference, **kit):
    """The baseline is stored and read back."""
    scorers = Scorers(None, baselines=blobs.Baselines(), **kit)
    baseline = calibrate(Scorer(model, scorers), [reference])
    scorers.baselines[model.name, ""] = Baseline.from_bytes(baseline.to_bytes())
    return Scorer(model, scorers)


def causes(scorer, inputs, **options):
    batch = inputs if isinstance(inputs, Batch) else Batch(inputs)
    found = examine(scorer, [batch], **options).changes
    return [f"{each.property} {each.direction}" for each in found]


@cache
def on_pixels():
    return calibrated(exports.eager(preprocess=STEPS), Batch(data.reference().inputs[:400]))


@pytest.mark.parametrize("sent", [np.asarray, normalised])
@pytest.mark.parametrize("learned", ["pixels", "floats", "floats of unknown steps"])
def test_pixels_and_floats_get_the_same_causes_whichever_was_calibrated_on(learned, sent):
    if learned == "floats of unknown steps":
        sent = normalised
    model = exports.eager(preprocess=STEPS if learned == "floats" else {})
    reference = Batch(normalised(data.reference().inputs[:256]))
    scorer = on_pixels() if learned == "pixels" else calibrated(model, reference)
    assert causes(scorer, sent(images().inputs)) == []
    (dark, *_) = examine(scorer, [Batch(sent(images("night").inputs))]).changes
    assert (dark.property, dark.before) == ("brightness", pytest.approx(0.29, abs=0.02))
    assert causes(scorer, sent(images("noise").inputs))[0] == "noise up"


def test_an_onnx_model_is_diagnosed_too(tmp_path):
    file = exports.saved(exports.graph(folded=True), tmp_path / "day.onnx")
    scorer = calibrated(exports.load(file, preprocess=STEPS), Batch(data.reference().inputs[:256]))
    assert causes(scorer, images().inputs) == []
    assert causes(scorer, normalised(images("night").inputs))[0] == "brightness down"


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (lambda x: x.astype(np.float32), "from 0 to 255 that were not normalised"),
        (lambda x: x / np.float32(255), "from 0 to 1 that were not normalised"),
        (lambda x: normalised(x / 255), "divided by 255 once too often"),
    ],
)
def test_a_mistake_in_preprocessing_is_named(sent, words):
    (first, *_) = examine(on_pixels(), [Batch(sent(images().inputs))]).changes
    assert first.property == "normalisation"
    assert words in first.text


def test_neither_a_skewed_mix_nor_other_content_gets_a_cause():
    held = data.held_out()
    found = [causes(on_pixels(), held.inputs[held.labels == label][:64]) for label in range(10)]
    assert {cause for each in found for cause in each} <= {"class_mix up", "content changed"}
    assert found.count(["class_mix up"]) >= 9  # a small reference may not know all kinds of bag
    assert causes(on_pixels(), images(count=128).inputs[..., ::-1, :])[0] == "content changed"


def test_images_one_by_one_and_channels_last_read_the_same():
    frames = images("fog").inputs
    singles = [Batch((each.transpose(1, 2, 0),), layout="NHWC") for each in frames]
    together, apart = (examine(on_pixels(), each) for each in ([Batch(frames)], singles))
    assert [c.text for c in together.changes] == [c.text for c in apart.changes] != []


@pytest.mark.parametrize("shift", ["night", "noise", "fog"])
def test_a_shifted_eighth_is_ranked_first(shift):
    inputs = np.concatenate([images(count=112).inputs, images(shift, 16, seed=1).inputs])
    found = examine(on_pixels(), [Batch(inputs)])
    assert np.mean([each.place >= 112 for each in found.ranked[:16]]) >= 0.8


def test_a_released_baseline_names_no_cause_until_earlier_inputs_stand_in():
    scorer = on_pixels()
    baselines = blobs.Baselines({(scorer.model.name, ""): replace(scorer.baseline(), usual=None)})
    released, dark = (
        Scorer(scorer.model, Scorers(None, baselines=baselines)),
        images("night").inputs,
    )
    assert causes(released, images().inputs) == []
    assert causes(released, dark)[0] == "inputs changed"
    usual = learn_usual(released, [Batch(images(seed=3).inputs)])
    assert causes(released, dark, usual=usual)[0] == "brightness down"


FEATURES = [Feature(name=f"x{at}", mean=50, std=10, fill=50) for at in range(blobs.FEATURES - 3)]
FEATURES.append(Feature(name="plan", categories=("free", "plus", "team"), one_hot=True))


def rows(count, seed, column=0, change=np.asarray, mix=None):
    values = 50 + 10 * blobs.draw(count, mix=mix, seed=seed).inputs[:, : len(FEATURES)]
    values[:, -1] = np.random.default_rng(seed).integers(3, size=count)
    values[:, column] = change(values[:, column])
    return encoded(values.astype(np.float64), FEATURES, str, {})


def test_a_tables_changes_name_the_feature_in_its_own_units(tmp_path):
    model = blobs.scorers_of(tmp_path, day={"weights": blobs.weights()}).zoo.load("day")
    scorer = calibrated(model, rows(1000, 0), features=FEATURES)

    def told(*change, **options):
        found = examine(scorer, [rows(256, 1, *change, **options)]).changes
        return [each.text for each in found if each.property not in ("class_mix", "content")]

    assert told() == told(mix=[0.9, 0.1, 0, 0]) == []
    (higher,) = examine(scorer, [rows(256, 1, 2, lambda x: x + 40)]).changes[:1]
    assert (higher.subject, higher.after - higher.before) == ("x2", pytest.approx(40, abs=2))
    assert told(2, lambda x: x + 40) == [higher.text]
    half = np.arange(256) % 2 == 0
    assert told(1, lambda x: np.where(half, np.nan, x)) == [
        "x1 is missing in 50% of rows (usually 0%)"
    ]
    assert told(-1, lambda x: np.where(half, -1, x)) == [
        "plan has an unknown category in 50% of rows (usually 0%)"
    ]
    assert told(-1, np.ones_like)[0].startswith("plan is plus in 100% of rows")
    assert told(3, lambda x: 0 * x + 48)[0].startswith("x3 is stuck at 48")


def test_texts_are_told_by_their_length_and_unknown_tokens(tmp_path):
    from transformers import BertTokenizer

    words, rng = ["the", "film", "was", "good", "bad", "very", "long"], np.random.default_rng(0)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, "le", "est"]
    BertTokenizer({word: at for at, word in enumerate(vocabulary)}).save_pretrained(tmp_path)

    def texts(count, length=10, among=words):
        sizes = rng.integers(length // 2, 2 * length, count)
        return Batch(as_text([" ".join(rng.choice(among, size)) for size in sizes]))

    scorer = calibrated(load("TextCnn", preprocess={"tokenizer": str(tmp_path)}), texts(256))
    assert causes(scorer, texts(64)) == []
    assert causes(scorer, texts(64, 2))[0] == "length down"
    for strange in ("le", "☃"):
        assert causes(scorer, texts(64, among=[*words, strange, strange]))[0] == "unknown_tokens up"
