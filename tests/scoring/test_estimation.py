from dataclasses import replace

import numpy as np
import pytest

from monitor.scoring.comparing.estimation import estimate_accuracy
from tests.support.blobs import accuracy, calibrate, draw, scorers_of, weights


@pytest.fixture
def scorers(tmp_path):
    return scorers_of(tmp_path, day={"weights": weights()})


def estimate(scorers, window):
    return estimate_accuracy(scorers.get("day"), [replace(window, labels=None)])


@pytest.mark.parametrize("shift", ["none", "night", "storm"])
def test_estimates_follow_the_truth(scorers, shift):
    calibrate(scorers, "day", draw(1000, seed=7))
    errors, held = [], []
    for seed in range(20):
        window = draw(256, shift, seed=seed)
        value, low, high = estimate(scorers, window)
        truth = accuracy(scorers, "day", window)
        errors.append(abs(value - truth))
        held.append(low <= truth <= high)
    assert (truth > 0.9) if shift == "none" else (truth < 0.6)
    assert np.mean(errors) < 0.04
    assert np.mean(held) >= 0.85


@pytest.mark.parametrize("mix", [[1, 0, 0, 0], [0, 0, 1, 0], [0.1, 0.7, 0.2, 0]])
def test_a_change_of_class_mix_is_not_taken_for_harm(scorers, mix):
    calibrate(scorers, "day", draw(1000, seed=7))
    window = draw(256, mix=mix)
    assert estimate(scorers, window).value == pytest.approx(
        accuracy(scorers, "day", window), abs=0.05
    )


def test_the_reference_may_have_another_mix_than_the_training_data(scorers):
    usual = [0.75, 0.15, 0.07, 0.03]
    calibrate(scorers, "day", draw(2000, mix=usual, seed=7))
    for mix in (usual, None, usual[::-1]):
        window = draw(512, mix=mix)
        assert estimate(scorers, window).value == pytest.approx(
            accuracy(scorers, "day", window), abs=0.07
        )


def test_there_is_no_estimate_without_labels_or_samples(scorers):
    assert estimate(scorers, draw(256)) is None
    calibrate(scorers, "day", draw(600), labelled=False)
    assert estimate(scorers, draw(256)) is None
    calibrate(scorers, "day", draw(600))
    assert estimate(scorers, draw(15)) is None
    assert estimate(scorers, draw(0)) is None
    assert estimate(scorers, draw(16)) is not None


def test_a_segment_is_judged_by_its_own_baseline(scorers):
    calibrate(scorers, "day", draw(600, seed=7), segment="gate")
    assert estimate(scorers, draw(256)) is None
    assert estimate(scorers, replace(draw(256), segment="gate")).value > 0.85


def test_a_large_window_sorted_by_class_is_sampled_fairly(scorers):
    calibrate(scorers, "day", draw(1000, seed=7))
    window = draw(5000, "night")
    order = np.argsort(window.labels)
    window = replace(window, inputs=window.inputs[order], labels=window.labels[order])
    assert estimate(scorers, window).value == pytest.approx(
        accuracy(scorers, "day", window), abs=0.06
    )
