import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Layer, Layout, Measurement
from monitor.drift.quality import accuracy_by_threshold, label_values, quality_signals, reliability


def predictions(samples=600, classes=5):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, samples)
    logits = 2 * rng.normal(size=(samples, classes)) + 2 * np.eye(classes)[labels]
    return log_softmax(logits, axis=1), labels


def tally(log_probs, labels):
    ones = np.ones((len(labels), 1))
    layout = Layout((Layer("bn", 1),))
    return Measurement(layout, ones, ones, ones, values=label_values(log_probs, labels)).tally()


@pytest.mark.parametrize("classes", [2, 5])
def test_measures_agree_with_scikit_learn(classes):
    log_probs, labels = predictions(classes=classes)
    probs = np.exp(log_probs)
    signals = quality_signals(tally(log_probs, labels).totals)
    assert signals["accuracy"] == pytest.approx(metrics.accuracy_score(labels, probs.argmax(1)))
    assert signals["nll"] == pytest.approx(metrics.log_loss(labels, probs))
    summed = metrics.brier_score_loss(labels, probs, scale_by_half=False)
    assert signals["brier"] == pytest.approx(summed / classes)


def test_reliability_and_ece_agree_with_scikit_learn():
    log_probs, labels = predictions()
    confidence, hits = np.exp(log_probs.max(1)), log_probs.argmax(1) == labels
    accuracy, mean_confidence = calibration_curve(hits, confidence, n_bins=15)
    counts = np.histogram(confidence, 15, (0, 1))[0]
    counts = counts[counts > 0]
    totals = tally(log_probs, labels).totals
    bins = reliability(totals)
    assert [each.samples for each in bins] == counts.tolist()
    assert [each.accuracy for each in bins] == pytest.approx(accuracy)
    assert [each.confidence for each in bins] == pytest.approx(mean_confidence)
    assert all(each.lower <= each.confidence <= each.upper for each in bins)
    ece = np.average(abs(accuracy - mean_confidence), weights=counts)
    assert quality_signals(totals)["ece"] == pytest.approx(ece)


def test_accuracy_by_threshold_is_that_of_the_samples_kept():
    log_probs, labels = predictions()
    points = accuracy_by_threshold(tally(log_probs, labels).totals)
    assert [point.threshold for point in points] == pytest.approx(np.arange(20) / 20)
    for point in points:
        kept = np.exp(log_probs.max(1)) >= point.threshold
        assert point.coverage == pytest.approx(kept.mean())
        assert point.accuracy == pytest.approx((log_probs.argmax(1) == labels)[kept].mean())


def test_portions_add_up_to_the_whole():
    log_probs, labels = predictions()
    parts = tally(log_probs[:7], labels[:7]) + tally(log_probs[7:], labels[7:])
    whole = tally(log_probs, labels)
    assert quality_signals(parts.totals) == pytest.approx(quality_signals(whole.totals))


def test_full_confidence_falls_in_the_last_bin():
    totals = tally(np.array([[0.0, -800.0]] * 2), np.array([0, 1])).totals
    assert quality_signals(totals) == {"accuracy": 0.5, "nll": 400, "brier": 0.5, "ece": 0.5}


def test_rows_without_a_prediction_are_left_out():
    log_probs, labels = predictions()
    expected = quality_signals(tally(log_probs[9:], labels[9:]).totals)
    log_probs[:9] = np.nan
    assert quality_signals(tally(log_probs, labels).totals) == pytest.approx(expected)


def test_no_labels_give_no_figures():
    assert (quality_signals({}), reliability({}), accuracy_by_threshold({})) == ({}, [], [])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 5], "label 5 is out of range: model day has 5 classes, numbered 0 to 4"),
        ([-1, 0], "label -1 is out of range"),
        ([0], "one class index for each of 2 samples"),
        ([[0], [1]], r"shape \(2, 1\)"),
    ],
)
def test_bad_labels_are_the_records_fault(labels, message):
    with pytest.raises(BadRecord, match=message) as caught:
        label_values(predictions(2)[0], np.array(labels), "day")
    assert caught.value.cause is Cause.BAD_LABELS
