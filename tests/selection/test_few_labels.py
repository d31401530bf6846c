import numpy as np
import pytest
from scipy.stats import binomtest

from monitor.selection.accuracy import UNLABELLED, Estimate, SoftLabels
from monitor.selection.few_labels import Labelled, combine, combined_signals


def test_the_combined_interval_holds_and_is_narrower_than_the_labels_own():
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        right = rng.random(256) < rng.uniform(0.3, 0.9)
        guess = right.mean() + rng.normal(0, 0.06)
        shown = int(right[:32].sum())
        _, low, high = combine(Estimate(guess, guess - 0.1, guess + 0.1), Labelled(shown, 32), 256)
        own = binomtest(shown, 32).proportion_ci(0.9, "wilson")
        held.append(low <= right.mean() <= high)
        widths.append((high - low) / (own.high - own.low))
    assert np.mean(held) >= 0.88
    assert np.mean(widths) < 0.75


def test_labels_overrule_an_estimate_that_is_far_off():
    value, low, high = combine(Estimate(0.95, 0.93, 0.97), Labelled(8, 32), 256)
    assert low < 0.25 < value < high < 0.5


def test_labels_that_all_agree_leave_room_for_a_window_that_does():
    assert combine(Estimate(0.98, 0.94, 1.0), Labelled(32, 32), 256).high == 1
    assert combine(Estimate(0.02, 0.0, 0.06), Labelled(0, 32), 256).low == 0


def test_only_a_partly_labelled_window_with_an_estimate_has_a_combined_accuracy():
    estimate, labels = Estimate(0.5, 0.4, 0.6).signals(), {"accuracy": 1.0, "labelled_samples": 32}
    assert combined_signals(estimate | labels, 33)["combined_accuracy_low"] >= 32 / 33
    assert not combined_signals(estimate | labels, 32)
    assert not combined_signals(estimate, 64)
    assert not combined_signals(labels | {"estimated_accuracy": None}, 64)


def test_a_few_labels_turn_a_gain_that_the_soft_labels_had_backwards():
    truth = np.arange(256) % 2
    misled = np.eye(2)[1 - truth] * 0.8 + 0.1
    soft, few = SoftLabels(misled, misled, 0), np.where(np.arange(256) < 32, truth, UNLABELLED)
    assert soft.gain(truth, over=1 - truth).value == pytest.approx(-0.8)
    gain = soft.gain(truth, 1 - truth, few)
    assert 0.5 < gain.value < 1
    assert gain.error < gain.value
    assert soft.gain(truth, 1 - truth, truth) == pytest.approx((1, 0, 1))
