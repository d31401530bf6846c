from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy.optimize import nnls

from monitor.baseline.advice import NO_PROPERTIES
from monitor.baseline.baseline import TABULAR, Baseline
from monitor.baseline.classes import TYPICAL_WINDOW, concentration
from monitor.baseline.mixture import MixSolver
from monitor.diagnosis.usual import Usual
from monitor.domain.errors import MonitorError
from monitor.domain.signals import Metric
from monitor.drift.scores import score
from tests.baseline.worlds import World, assess, calibrate, without_outputs

WORLD = World()


@pytest.fixture(scope="module")
def baseline():
    return WORLD.baseline()


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_a_change_of_mix_is_not_adjusted_drift(baseline, rng):
    window = WORLD.measure(rng, np.repeat([1, 3], [750, 250]))
    signals, moments = assess(baseline, window), window.tally().moments
    assert baseline.fit_mix(moments) == pytest.approx([0, 0.75, 0, 0.25, 0], abs=0.04)
    assert signals["class_mix_change"] == pytest.approx(0.6, abs=0.05)
    assert signals["adjusted_drift"] < score(moments, Metric.WASSERSTEIN).drift / 20


@pytest.mark.parametrize(("classes", "samples"), [(5, 2000), (1000, 600)])
def test_the_luck_of_the_draw_is_no_change_of_mix(rng, classes, samples):
    world = World(classes, width=32)
    baseline = world.baseline(samples)
    for size in (32, 256):
        changes = [assess(baseline, world.window(rng, size))["class_mix_change"] for _ in range(20)]
        assert np.mean(changes) < 0.03
    few = world.measure(rng, rng.integers(2, size=256))
    assert assess(baseline, few)["class_mix_change"] > 0.5


def test_expected_moments_are_those_of_the_references_own_classes(rng):
    labels = WORLD.labels(rng, 300)
    reference = WORLD.measure(rng, labels)
    expected = calibrate(reference, labels).expected(np.eye(5)[2])
    seen = reference[np.flatnonzero(labels == 2)].tally().moments
    assert expected.mean == pytest.approx(seen.mean, abs=1e-4)
    assert expected.var == pytest.approx(seen.var, abs=1e-4)


@pytest.mark.parametrize(("classes", "distance"), [(3, 0.1), (10, 1), (10, 300), (200, 1)])
def test_the_nearest_mix_agrees_with_non_negative_least_squares(rng, classes, distance):
    offsets, prior = rng.normal(size=(classes, 8)), rng.dirichlet(np.full(classes, 5))
    target = distance * rng.normal(size=8)
    pull = np.sqrt((1 + concentration(prior)) / TYPICAL_WINDOW / prior)
    design = np.vstack([offsets.T, np.diag(pull), np.full(classes, 1e4)])
    exact = nnls(design, np.r_[target, pull * prior, 1e4])[0]
    assert MixSolver(offsets, prior).nearest(target) == pytest.approx(exact, abs=2e-3)


def test_chunking_does_not_matter(baseline, rng):
    window = WORLD.window(rng, 100, shift=0.3)
    parts = baseline.prepare(window[:7]).tally() + baseline.prepare(window[7:]).tally()
    assert baseline.assess(parts) == pytest.approx(assess(baseline, window))


def test_a_window_partly_prepared_by_another_baseline_is_judged_on_its_moments(baseline, rng):
    window, other = WORLD.window(rng, 100), WORLD.baseline(200, seed=9)
    mixed = other.prepare(window[:50]).tally() + baseline.prepare(window[50:]).tally()
    assert baseline.assess(mixed) == pytest.approx(baseline.assess(window.tally()))


@pytest.mark.parametrize("shift", [1e2, 1e12, 1e30])
def test_the_p_value_is_never_zero(baseline, rng, shift):
    window = WORLD.window(rng, 5000, shift)
    for signals in (assess(baseline, window), baseline.assess(window.tally())):
        assert 0 < signals["p_value"] < 1e-50
        assert np.isfinite(list(signals.values())).all()


def test_moments_that_are_not_finite_are_unknown(baseline, rng):
    window = WORLD.window(rng, 10)
    window.mean[3, 0] = np.nan
    assert set(assess(baseline, window).values()) == {None}


def test_layers_without_running_statistics_are_standardised(rng):
    world = World(anchored=False)
    baseline, window = world.baseline(), world.window(rng, 4000)
    prepared = baseline.prepare(window).tally().moments
    assert prepared.layout.anchored
    assert score(prepared, Metric.WASSERSTEIN).layers["head"] < 0.01
    assert prepared.mean[:12] == pytest.approx(window.mean[:, :12].mean(axis=0))
    assert baseline.expected(baseline.mix).mean[12:] == pytest.approx(100, abs=0.2)
    raw = replace(window.tally(), totals={})
    assert baseline.assess(raw) == pytest.approx(baseline.assess(replace(raw, moments=prepared)))
    assert baseline.assess(raw)["p_value"] > 0.01


def test_a_model_without_classes_has_no_class_signals(rng):
    baseline = calibrate(without_outputs(WORLD.window(rng, 500)), np.full(500, 99))
    signals = assess(baseline, without_outputs(WORLD.window(rng, 64, shift=1)))
    assert (baseline.mix, baseline.accuracy, signals["class_mix_change"]) == (None, None, None)
    assert signals["p_value"] < 1e-6


def test_dead_channels_and_layers_that_do_not_always_fire_stay_quiet(rng):
    def sparse(size, firing):
        window = WORLD.window(rng, size)
        window.mean[:, 0], window.var[:, 0] = 0, 1
        window.count[rng.random(size) > firing, 1] = 0
        return window

    baseline = calibrate(sparse(1000, firing=0.5))
    assert assess(baseline, sparse(128, firing=0.5))["p_value"] > 0.01
    assert list(baseline.adjust(sparse(128, firing=0).tally().moments).scores.layers) == ["conv"]


def test_a_reference_that_never_varies_tells_itself_from_anything_else(rng):
    same = WORLD.window(rng, 1)[np.zeros(64, int)]
    baseline = calibrate(same)
    assert assess(baseline, same)["p_value"] > 0.5
    assert assess(baseline, WORLD.window(rng, 64))["p_value"] < 1e-6


def test_explanations_name_the_layer_and_the_feature_that_moved(rng):
    def with_features(window, moved):
        features = rng.normal(size=(len(window), 3)) * [1, 10, 0] + [5, moved, 0.1]
        return window.with_values({TABULAR: features})

    baseline = calibrate(with_features(WORLD.window(rng, 1000), moved=0), chunk=70)
    tally = with_features(WORLD.window(rng, 1000, shift=1), moved=-20).tally()
    layers = baseline.adjust(tally.moments).scores.layers
    assert layers["conv"] > 10 * layers["head"]
    assert baseline.moved_features(tally) == pytest.approx([0, -2, 0], abs=0.15)
    assert baseline.moved_features(WORLD.window(rng, 10).tally()) is None


def test_advice_says_how_many_samples_are_needed(baseline):
    assert baseline.advice(1, None) == [NO_PROPERTIES]
    baseline = replace(baseline, usual=Usual(baseline.samples, {}))
    assert baseline.advice(250, 1e-7) == baseline.advice(1, None) == baseline.advice(1, 1.0) == []
    assert "at least 4,096 samples" in baseline.advice(512, None)[0]
    assert "at least 900 samples" in replace(baseline, samples=300).advice(32, 1e-7)[0]
    assert "at least 8,100 samples" in replace(baseline, frames=10.0).advice(32, 1e-7)[0]


def test_a_stored_baseline_gives_the_same_answers(baseline, rng):
    loaded, window = Baseline.from_bytes(baseline.to_bytes()), WORLD.window(rng, 50, shift=0.3)
    assert assess(loaded, window) == pytest.approx(assess(baseline, window), rel=1e-9)
    assert loaded.to_bytes() == baseline.to_bytes()
    assert (loaded.metric, loaded.accuracy) == (baseline.metric, baseline.accuracy)


@pytest.mark.parametrize("data", [b"junk", safetensors.numpy.save({"baseline-2/x": np.zeros(1)})])
def test_a_baseline_in_another_format_asks_for_calibration(data):
    with pytest.raises(MonitorError, match="calibrate again"):
        Baseline.from_bytes(data)


def test_a_baseline_stored_in_the_first_format_still_works(rng):
    world = World(classes=3, width=3)
    stored = Baseline.from_bytes(Path(__file__).with_name("baseline-1.safetensors").read_bytes())
    assert (stored.samples, stored.labelled) == (1000, True)
    assert "Calibrating again would add" in stored.advice(32, None)[0]
    assert assess(stored, world.window(rng, 128))["p_value"] > 0.05
    assert assess(stored, world.window(rng, 128, shift=1.5))["p_value"] < 1e-6
