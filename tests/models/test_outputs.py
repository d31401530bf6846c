from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import special, stats
from structlog.testing import capture_logs

from monitor.domain.errors import ModelError
from monitor.models.outputs.reading import read_outputs
from monitor.uncertainty import GaussianLogits, MeanVariance


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


LOGITS = 2 * normal(4, 5)
PROBS = special.softmax(LOGITS.double().numpy(), axis=1)
MEAN, VARIANCE = normal(4, 1), torch.tensor([[1.0], [2.0], [3.0], [4.0]])


def read(raw, kind="logits", model="day"):
    return read_outputs(raw, kind, model, 4)


def assert_classifies(outputs):
    np.testing.assert_allclose(np.exp(outputs.log_probs), PROBS, atol=1e-6)
    np.testing.assert_allclose(outputs.values["confidence"], PROBS.max(1), atol=1e-6)
    np.testing.assert_allclose(outputs.values["entropy"], stats.entropy(PROBS, axis=1), atol=1e-6)


@pytest.mark.parametrize(
    "raw",
    [
        LOGITS,
        LOGITS.log_softmax(1),
        LOGITS[:, :, None, None],
        SimpleNamespace(logits=LOGITS, hidden_states=None),
        {"features": normal(4, 3), "logits": LOGITS},
        [LOGITS],
        (LOGITS, normal(4, 64)),
        (LOGITS, None, [normal(4, 8, 2, 2)]),
    ],
)
def test_logits_are_found_in_their_usual_wrappings(raw):
    assert_classifies(read(raw))


@pytest.mark.parametrize(
    "raw",
    [
        None,
        [],
        "cat",
        [{"boxes": normal(3, 4), "scores": normal(3)}] * 4,
        SimpleNamespace(logits=normal(4, 100, 92), pred_boxes=normal(4, 100, 4)),
        {"last_hidden_state": normal(4, 8, 2, 2), "pooler_output": normal(4, 8)},
        [normal(4, 8, 4, 4), normal(4, 16, 2, 2)],
        (normal(4, 64), LOGITS),
        normal(4),
        normal(4, 1),
        normal(4, 1, 6, 6),
        normal(4, 0),
        normal(7, 6),
        torch.tensor(1.0),
        LOGITS.argmax(1),
    ],
)
def test_anything_else_gives_no_classes_and_no_error(raw):
    outputs = read(raw)
    assert (outputs.log_probs, outputs.values) == (None, {})


def test_outputs_can_be_ignored():
    assert read(LOGITS, "none").values == {}


def test_pixels_are_averaged():
    logits = normal(4, 3, 5, 6)
    probs = special.softmax(logits.numpy(), axis=1)
    outputs = read({"out": logits, "aux": -logits})
    assert outputs.log_probs is None
    assert outputs.values["confidence"] == pytest.approx(probs.max(1).mean((1, 2)), 1e-5)
    assert outputs.values["entropy"] == pytest.approx(stats.entropy(probs, axis=1).mean((1, 2)))


def test_probabilities_give_what_their_logits_do():
    assert_classifies(read(LOGITS.softmax(1), "probabilities"))


def test_a_sigmoid_is_two_classes_and_zero_has_a_finite_log():
    outputs = read(torch.tensor([0.0, 0.2, 0.5, 1.0]), "probabilities")
    assert outputs.values["confidence"] == pytest.approx([1, 0.8, 0.5, 1])
    assert np.isfinite(outputs.log_probs).all()


@pytest.mark.parametrize("classes", [2, 1000])
def test_rounded_probabilities_are_no_contradiction(classes):
    probs = (4 * normal(2000, classes)).bfloat16().softmax(1)
    assert np.isfinite(read_outputs(probs, "probabilities", "day", 2000).log_probs).all()


def test_an_undeclared_softmax_is_read_rightly_with_one_warning():
    with capture_logs() as logs:
        for _ in range(3):
            assert_classifies(read(LOGITS.softmax(1), model="softmaxed"))
    (warning,) = logs
    assert "softmaxed" in warning["event"]
    assert "outputs: probabilities" in warning["event"]


def test_logits_that_nearly_sum_to_one_stay_logits():
    outputs = read_outputs(torch.tensor([[0.3, 0.701]]), "logits", "day", 1)
    assert outputs.values["confidence"] == pytest.approx(special.expit(0.401))


@pytest.mark.parametrize(
    "raw",
    [
        MeanVariance(MEAN, VARIANCE),
        (MEAN[:, 0], VARIANCE),
        {"variance": VARIANCE, "mean": MEAN},
        torch.cat([MEAN, VARIANCE], dim=1),
        torch.cat([MEAN, VARIANCE], dim=1)[:, :, None, None].expand(4, 2, 3, 3),
    ],
)
def test_a_predicted_variance_is_aleatoric(raw):
    outputs = read(raw, "mean_variance")
    assert outputs.log_probs is None
    assert {name: value.tolist() for name, value in outputs.values.items()} == {
        "aleatoric": [1, 2, 3, 4]
    }


def test_gaussian_logits_give_epistemic_uncertainty_in_one_pass():
    variance = torch.tensor([0.0, 0.1, 1.0, 10.0])[:, None].expand(4, 5)
    values = read(GaussianLogits(LOGITS, torch.zeros(4, 5), variance)).values
    assert values["epistemic"][0] == pytest.approx(0)
    assert values["aleatoric"][0] == pytest.approx(5 * 0.2 * 0.8)
    assert (np.diff(values["epistemic"]) > 0).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("kind", "good"),
    [
        ("logits", LOGITS),
        ("probabilities", LOGITS.softmax(1)),
        ("mean_variance", torch.cat([MEAN, VARIANCE], dim=1)),
    ],
)
def test_a_non_finite_row_costs_only_itself(kind, good, bad):
    raw = good.clone()
    raw[2, 0] = bad
    for name, expected in read(good, kind).values.items():
        expected[2] = np.nan
        np.testing.assert_allclose(read(raw, kind).values[name], expected)


@pytest.mark.parametrize(
    ("kind", "raw", "cause"),
    [
        ("probabilities", LOGITS, "outside 0 to 1; set `outputs: logits`"),
        ("probabilities", torch.full((4, 3), 0.5), "a row sums to 1.5"),
        ("probabilities", {"boxes": LOGITS}, "it returns a dict"),
        ("mean_variance", LOGITS, r"shape \(4, 5\); return \(mean, variance\)"),
        ("mean_variance", (LOGITS, VARIANCE), "of one shape"),
        ("mean_variance", (MEAN, -VARIANCE), "negative variance, -1; if that is its log"),
    ],
)
def test_a_contradiction_names_the_model_the_cause_and_the_fix(kind, raw, cause):
    with pytest.raises(ModelError, match=f"model day: .*`outputs: {kind}`.*{cause}"):
        read(raw, kind)
