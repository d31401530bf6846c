"""The promised rates of false alarms and of detection."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from monitor.alerts.sequential import DEFAULT_MIN_EFFECT, Budget, accumulate, threshold
from monitor.baseline.shift.responses import of_outputs
from monitor.domain.moments import totals_of
from tests.baseline.worlds import World, assess, calibrate

pytestmark = pytest.mark.slow

WORLD = World()
MONTHLY = Budget.parse("1/30d")


@pytest.fixture(scope="module")
def baseline():
    return WORLD.baseline()


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def p_values(baseline, windows, name="p_value"):
    return np.array([assess(baseline, window)[name] for window in windows])


def alarms(baseline, windows, limit):
    """The number of each window at which an alert would fire."""
    evidence, fired = 0.0, []
    for number, window in enumerate(windows, 1):
        signals, before = assess(baseline, window), evidence
        evidence = accumulate(
            evidence, signals["p_value"], signals["effect_size"], DEFAULT_MIN_EFFECT, limit
        )
        if evidence >= limit > before:
            fired.append(number)
    return fired


@pytest.mark.parametrize("size", [1, 5, 32, 700])
def test_clean_skewed_windows_are_flagged_at_about_the_nominal_rate(baseline, rng, size):
    found = p_values(baseline, (WORLD.window(rng, size, skewed=True) for _ in range(300)))
    assert (found < 0.01).mean() <= 0.02
    assert 0.1 < (found < 0.5).mean() < 0.65


@pytest.mark.parametrize("size", [8, 256])
def test_moments_alone_keep_the_rate_and_see_a_shift(baseline, rng, size):
    windows = (WORLD.window(rng, size, skewed=True) for _ in range(300))
    assert np.mean([baseline.assess(each.tally())["p_value"] < 0.01 for each in windows]) <= 0.02
    assert baseline.assess(WORLD.window(rng, size, shift=1.5).tally())["p_value"] < 1e-4


@pytest.mark.parametrize(("classes", "samples"), [(2, 200), (10, 200), (300, 900)])
def test_a_small_reference_allows_for_its_own_error(rng, classes, samples):
    world, found = World(classes), []
    for seed in range(3):
        small = world.baseline(samples, seed)
        found += [*p_values(small, (world.window(rng, 256, skewed=n % 2) for n in range(60)))]
        assert assess(small, world.window(rng, 256, shift=1.5))["p_value"] < 1e-4
    assert np.mean(np.array(found) < 0.01) <= 0.02


def test_predictions_stand_in_for_labels(rng):
    unlabelled = calibrate(WORLD.window(rng, 2000))
    found = p_values(unlabelled, (WORLD.window(rng, 256, skewed=True) for _ in range(200)))
    assert (found < 0.01).mean() <= 0.02


@pytest.mark.parametrize("size", [32, 256])
def test_runs_of_similar_frames_keep_the_rate(baseline, rng, size):
    filmed = calibrate(*WORLD.video(rng, 4000, run=8))
    windows = [WORLD.video(rng, size, run=8)[0] for _ in range(200)]
    assert (p_values(filmed, windows) < 0.01).mean() <= 0.02
    assert (p_values(baseline, windows) < 0.01).mean() > 0.5
    assert assess(filmed, WORLD.video(rng, 256, run=8, shift=1.5)[0])["p_value"] < 1e-4


def test_slowly_changing_frames_keep_the_rate(rng):
    from scipy.signal import lfilter

    def film(size):
        noise = lfilter([0.436], [1, -0.9], rng.normal(size=(size + 50, 36)), axis=0)[50:]
        return WORLD.measure(rng, np.zeros(size, int), noise=noise)

    filmed = calibrate(film(4000), np.zeros(4000, int))
    assert (p_values(filmed, (film(256) for _ in range(200))) < 0.01).mean() <= 0.02


def test_scenes_longer_than_a_window_keep_the_budget(rng):
    filmed = calibrate(*WORLD.video(rng, 8000, run=40))
    stream, _ = WORLD.video(rng, 8 * 1500, run=40)
    windows = (stream[start : start + 8] for start in range(0, len(stream), 8))
    assert len(alarms(filmed, windows, np.log(500))) <= 3


def test_segments_that_each_keep_one_class_keep_the_budget(rng):
    small = WORLD.baseline(400)
    for label in range(WORLD.classes):
        windows = (WORLD.measure(rng, np.full(512, label)) for _ in range(60))
        assert not alarms(small, windows, np.log(300))


def test_a_large_shift_fires_within_two_windows_even_in_a_backlog(baseline, rng):
    windows = [WORLD.window(rng, 32, shift=1.5) for _ in range(2)]
    assert alarms(baseline, windows, threshold(MONTHLY, windows_per_second=100))


def test_a_small_lasting_shift_fires_in_time(baseline, rng):
    windows = [WORLD.window(rng, 64, shift=0.25) for _ in range(60)]
    assert alarms(baseline, windows, threshold(MONTHLY, windows_per_second=1))[0] > 2


def test_a_huge_window_finds_a_trivial_shift_significant_but_small(rng):
    large = WORLD.baseline(40_000)
    signals = assess(large, WORLD.window(rng, 50_000, shift=0.08))
    assert signals["p_value"] < 1e-3
    assert signals["effect_size"] < DEFAULT_MIN_EFFECT


def test_a_shift_in_a_tenth_of_the_samples_is_caught_whatever_its_direction(baseline, rng):
    shift = np.zeros((256, 1))
    shift[:13], shift[13:26] = 3, -3
    assert assess(baseline, WORLD.window(rng, 256, shift))["p_value"] < 1e-3


def test_outputs_that_single_out_no_class_are_caught_though_moments_are_as_usual(baseline, rng):
    window = WORLD.window(rng, 128)
    unsure = replace(window, log_probs=log_softmax(0.4 * window.log_probs, axis=1))
    assert assess(replace(baseline, response_tests=None), unsure)["p_value"] > 0.05
    assert alarms(baseline, [unsure] * 3, threshold(MONTHLY, windows_per_second=1))
    probed = totals_of(baseline.response_values(of_outputs(unsure.log_probs)))
    assert baseline.assess(replace(unsure.tally(), totals=probed))["p_value"] < 1e-4


def test_one_wild_frame_raises_no_alarm(baseline, rng):
    shift = np.zeros((64, 1))
    shift[0] = 1e4
    signals = assess(baseline, WORLD.window(rng, 64, shift))
    assert signals["adjusted_drift"] > 1e3
    assert signals["p_value"] > 1e-3


def test_confidence_has_a_p_value_that_allows_for_the_class_mix(baseline, rng):
    windows = [WORLD.window(rng, 512, skewed=True) for _ in range(100)]
    assert p_values(baseline, windows, "confidence_p_value").min() > 0.005
    unsure = windows[0].with_values({"confidence": windows[0].values["confidence"] - 0.1})
    assert assess(baseline, unsure)["confidence_p_value"] < 1e-6
