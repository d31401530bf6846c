"""What is not adapted to, and why."""

from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from monitor.demo import data, nets
from monitor.domain.records import Batch
from monitor.scoring.adapting import episode
from monitor.scoring.adapting.derive import choose
from monitor.scoring.adapting.samples import folds, shuffled_sample
from monitor.scoring.adapting.usable import NotAdapted, usable
from tests.adapting.rig import (
    DAY,
    LONG,
    adapted,
    calibrated_day,
    chosen,
    fresh,
    labelled,
    scorers_of,
    window,
)

FRAMES = window("clean", 128).inputs
shared_network = cache(nets.build)


def noisy(frames, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, frames.shape)
    return (frames + noise).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("classes", [range(10), (1, 5), (8,)])
@pytest.mark.parametrize("calibrated", [True, False])
def test_clean_data_is_never_adapted_to(classes, calibrated):
    scorers, images = calibrated_day() if calibrated else scorers_of(), data.held_out()
    images = images[np.flatnonzero(np.isin(images.labels, classes))[:192]]
    with pytest.raises(NotAdapted, match="as usual" if calibrated else "as usual|no candidate"):
        chosen(scorers, [Batch(images.inputs)], images)
    with pytest.raises(NotAdapted, match=r"as usual|no candidate"):
        chosen(scorers, [labelled(images)], images)


@pytest.mark.parametrize(
    ("frames", "fault"),
    [
        (0 * FRAMES, "blank"),
        (noisy(0 * FRAMES + 20, 6), "blank but for noise"),
        (noisy(0 * FRAMES, 8), "blank but for noise"),
        (FRAMES[[3] * 128], "frozen"),
        (FRAMES[[3, 4, 5, 6] * 32], "frozen"),
        (noisy(FRAMES[[3] * 128], 5), "frozen but for noise"),
        (noisy(FRAMES[[3] * 128], 5).astype(np.float32) / 255, "frozen but for noise"),
        (FRAMES[:40], "takes 64 samples"),
    ],
)
def test_inputs_that_no_model_could_serve_are_refused(frames, fault):
    reason, made = adapted(calibrated_day(), frames)
    assert made is None
    assert fault in reason


@pytest.mark.parametrize("shift", sorted(data.SHIFTS.keys() - {"frozen"}))
def test_harsh_shifts_are_not_taken_for_dead_inputs(shift):
    assert sum(map(len, usable([Batch(window(shift, 64).inputs)]))) == 64


def test_the_frames_of_one_dead_camera_are_left_out():
    kept = usable([Batch(FRAMES[:100]), Batch(FRAMES[[101] * 30]), Batch(0 * FRAMES[:30])])
    np.testing.assert_array_equal(np.concatenate([each.inputs for each in kept]), FRAMES[:100])


def test_a_gain_under_the_least_wanted_is_not_taken():
    with pytest.raises(NotAdapted, match="gain 90 points"):
        chosen(calibrated_day(), [Batch(window("fog").inputs)], fresh("fog"), min_gain=0.9)


def test_labels_overrule_the_estimate():
    images = window("fog")
    parents = calibrated_day().zoo.load("day").measure([Batch(images.inputs)]).log_probs
    with pytest.raises(NotAdapted, match="no candidate"):
        chosen(calibrated_day(), [Batch(images.inputs, parents.argmax(axis=1))], images)


def test_labels_that_were_picked_for_being_hard_do_not_judge():
    images = window("clean", 512)
    parents = calibrated_day().zoo.load("day").measure([Batch(images.inputs)]).log_probs
    wrong = parents.argmax(axis=1) != images.labels
    assert wrong.sum() >= 32
    batch = Batch(images.inputs, np.where(wrong, images.labels, -1), picked=wrong)
    with pytest.raises(NotAdapted, match="as usual"):
        chosen(calibrated_day(), [batch], images)


def test_no_time_gives_a_reason():
    reason, made = adapted(calibrated_day(), window("fog").inputs, budget=timedelta(0))
    assert made is None
    assert "budget ran out" in reason


def test_the_best_so_far_stands_when_time_runs_out(monkeypatch):
    def slow_reference():
        yield labelled(data.reference())
        monkeypatch.setattr(episode.TimeLimit, "left", -1.0)

    inputs = [Batch(window("fog").inputs)]
    _, verdict = choose(calibrated_day(), "day", inputs, slow_reference, LONG, 0.02)
    assert verdict.attempt.method == "statistics"


def test_a_factory_that_shares_its_network_is_refused():
    scorers = scorers_of(DAY | {"factory": f"{__name__}:shared_network"})
    assert "same tensors" in adapted(scorers, window("fog").inputs).reason


def test_a_model_whose_outputs_are_not_read_is_refused():
    scorers = scorers_of(DAY | {"outputs": "none"})
    assert "only a classifier" in adapted(scorers, window("fog").inputs).reason


def test_a_sorted_reference_is_sampled_fairly_and_halved_fairly():
    labels = np.arange(4_000) // 1_000
    batches = (Batch(np.zeros((100, 2)), part) for part in np.split(labels, 40))
    sample = np.concatenate([each.labels for each in shuffled_sample(batches, lambda: True)])
    assert len(sample) == 768
    assert np.bincount(sample[:200]).min() > 30
    assert all(np.ptp(np.bincount(labels[half])) <= 8 for half in folds(len(labels), 2))
