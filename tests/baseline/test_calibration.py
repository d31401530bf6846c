from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from monitor.baseline import mixture, reference
from monitor.baseline.calibration import Calibration
from monitor.domain.errors import UsageError
from monitor.domain.signals import Metric
from tests.baseline.worlds import World, assess, calibrate, without_outputs

WORLD = World()


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def test_it_is_deterministic_and_chunking_does_not_matter(rng):
    labels = WORLD.labels(rng, 300)
    samples, window = WORLD.measure(rng, labels), WORLD.window(rng, 64, shift=0.3)
    first, again, chunked = (calibrate(samples, labels, chunk) for chunk in (300, 300, 7))
    assert first.to_bytes() == again.to_bytes()
    assert assess(chunked, window) == pytest.approx(assess(first, window), rel=1e-3)


@pytest.mark.parametrize("samples", [0, 5])
def test_a_hopeless_reference_is_refused(rng, samples):
    with pytest.raises(UsageError, match=f"has {samples} samples; calibration needs at least"):
        calibrate(WORLD.window(rng, samples))


@pytest.mark.parametrize("label", [-1, 5])
def test_labels_out_of_range_are_refused(rng, label):
    with pytest.raises(UsageError, match=f"label {label}, but the model's classes are 0 to 4"):
        calibrate(WORLD.window(rng, 40), np.full(40, label))


def test_a_sample_that_is_not_finite_is_refused(rng):
    samples = WORLD.window(rng, 40)
    samples.var[7, 1] = np.inf
    with pytest.raises(UsageError, match="NaN or infinity"):
        calibrate(samples)


def test_labels_may_cover_a_part_and_classes_may_be_rare_or_absent(rng):
    labels = np.repeat([0, 1, 2, 3], [200, 200, 4, 1])
    calibration = Calibration(Metric.COSINE)
    calibration.add(WORLD.measure(rng, labels), labels)
    calibration.add(WORLD.measure(rng, np.zeros(20, int)), None)
    baseline = calibration.finish()
    assert (baseline.samples, baseline.labelled) == (425, True)
    assert baseline.class_accuracy[4] == baseline.accuracy > 0.8
    assert assess(baseline, WORLD.measure(rng, np.arange(64) % 2))["p_value"] > 0.01
    assert assess(baseline, WORLD.measure(rng, np.arange(64) % 2, shift=1))["p_value"] < 1e-6


def test_temperature_and_offsets_undo_miscalibration(rng):
    logits = 2 * rng.normal(size=(4000, 5))
    bias = np.array([1.0, 0, 0, 0, -1])
    labels = (softmax(logits + bias, axis=1).cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)
    samples = replace(WORLD.measure(rng, labels), log_probs=log_softmax(3 * logits, axis=1))
    baseline = calibrate(samples, labels)
    assert baseline.temperature == pytest.approx(3, rel=0.08)
    assert baseline.class_offsets - baseline.class_offsets.mean() == pytest.approx(bias, abs=0.15)
    assert baseline.confidence == pytest.approx(baseline.accuracy, abs=0.02)
    assert calibrate(samples[:100]).temperature == 1


@pytest.mark.parametrize("classes", [2, 10, 100])
def test_a_reference_sorted_by_class_is_not_taken_for_video(rng, classes):
    world = World(classes)
    labels = np.sort(world.labels(rng, 1000))
    samples = world.measure(rng, labels)
    assert calibrate(samples, labels).frames == calibrate(samples).frames == 1


def test_nor_is_it_when_the_model_has_no_classes(rng):
    world = World(10, width=48)
    assert calibrate(without_outputs(world.measure(rng, np.arange(1000) // 100))).frames == 1


def test_runs_of_frames_are_measured(rng):
    assert calibrate(WORLD.window(rng, 200)[np.arange(1600) // 8]).frames == pytest.approx(8, abs=1)


def test_only_so_many_rows_are_kept_and_they_span_the_reference(rng):
    reservoir, chunk = reference.Reservoir(WORLD.layout), WORLD.window(rng, 1000)
    for _ in range(200):
        reservoir.add(chunk, np.zeros(1000, int))
    kept = reservoir.rows().index
    assert 2**14 <= len(kept) <= 2**15
    assert kept.max() > 195_000


def test_classes_past_the_bound_on_memory_share_their_moments(rng, monkeypatch):
    monkeypatch.setattr(mixture, "_MOST_SLOTS", 3)
    labels = np.arange(200) % 5
    samples = WORLD.measure(rng, labels)
    shared = samples[np.flatnonzero(labels >= 2)].tally().moments
    expected = calibrate(samples, labels).expected(np.eye(5)[4])
    assert expected.mean == pytest.approx(shared.mean, abs=1e-4)
