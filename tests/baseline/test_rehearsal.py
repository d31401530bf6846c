import numpy as np
import pytest

from monitor.baseline.rehearsal.fit import Readings, Rehearsal, crowding
from monitor.baseline.rehearsal.windows import RehearsalWindows
from monitor.domain.records import Batch, as_text

RNG = np.random.default_rng(0)
LABELS = np.arange(240) % 4
TABLE = np.where(RNG.random((240, 9)) < 0.1, np.nan, RNG.normal(size=(240, 9))).astype(np.float32)
INPUTS = {
    "images": RNG.integers(256, size=(240, 3, 12, 12), dtype=np.uint8),
    "channels last": RNG.normal(size=(240, 12, 12, 3)),
    "of many sizes": tuple(RNG.normal(size=(2, 20 + row % 3)) for row in range(240)),
    "a table with gaps": TABLE,
    "text": as_text(["the quick brown fox jumps over the lazy dog"] * 240),
    "named": {"values": TABLE, "attention_mask": np.ones((240, 9), np.float32)},
}


def windows_of(*batches):
    windows = RehearsalWindows()
    for batch in batches:
        windows.add(batch)
    return windows


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input_is_shifted_and_keeps_its_form(kind):
    reference = Batch(INPUTS[kind], LABELS)
    rows = {repr(reference[row : row + 1].arrays[0].ravel().tolist()) for row in range(240)}
    windows = list(windows_of(reference))
    assert [sum(map(len, window)) for window in windows] == [32] * 6
    for batch, *_ in windows:
        assert batch.arrays[0].dtype == reference.arrays[0].dtype
        assert np.all(batch.named.get("attention_mask", 1) == 1)
        assert any(repr(np.ravel(row).tolist()) not in rows for row in batch.arrays[0])


def test_there_is_no_rehearsal_of_token_ids_or_of_few_labels():
    assert not windows_of(Batch(np.ones((240, 9), np.int64), LABELS))
    assert not windows_of(Batch(TABLE), Batch(TABLE[:199], LABELS[:199]))


def test_a_large_reference_is_sampled_throughout_and_costs_no_more():
    parts = (Batch(np.ones((5000, 2)), np.full(5000, label)) for label in range(4))
    windows = list(windows_of(*parts))
    assert len(windows) == 48
    assert set(windows[0][0].labels) == {0, 1, 2, 3}


@pytest.mark.parametrize(("soft_error", "confident_error"), [(0.01, 0.2), (0.2, 0.01), (0.2, 0.2)])
def test_the_better_reading_is_believed_and_the_interval_holds(soft_error, confident_error):
    rng = np.random.default_rng(1)
    truths = rng.uniform(0.3, 0.7, 348)
    noise = rng.normal(size=(348, 2)) * [soft_error, confident_error]
    windows = [Readings(*pair, 0.8, 256) for pair in (truths[:, None] + noise).clip(0, 1)]
    rehearsal = Rehearsal.fit(windows[:48], truths[:48], 0.0)
    ideal = soft_error**2 / (soft_error**2 + confident_error**2)
    assert rehearsal.weight == pytest.approx(ideal, abs=0.15)
    values, errors = np.transpose([rehearsal.estimate(each) for each in windows[48:]])
    assert np.mean(abs(values - truths[48:]) <= 1.645 * errors) > 0.8


def test_the_confidence_of_a_collapsed_model_is_not_believed_but_widens_the_interval():
    crowded = crowding(np.array([250.0, 0, 0, 0]), np.full(4, 64.0))
    value, error = Rehearsal(1.0, 1.0, 0.0).estimate(Readings(0.3, 0.98, 0.9, 256, crowded))
    assert value == 0.3
    assert error > 0.2


def test_the_interval_widens_with_distance_even_if_the_readings_agree():
    near, far = (Readings(0.8, 0.8, 0.8, 256, distance=each) for each in (0.0, 0.4))
    rehearsal = Rehearsal(0.5, 1.0, 0.0)
    assert rehearsal.estimate(far)[1] > 1.5 * rehearsal.estimate(near)[1]
