import numpy as np
import pytest

from monitor.domain.errors import ModelError
from monitor.domain.records import Batch
from monitor.models import realign
from tests.models.rig import load, noise, odd, tally_of

ROWS = noise(256, 5)
SHIFTED = ROWS * [3, 0.5, 1, 2, 4] + [2, -1, 0, 5, 1]


def error_after_realigning(model, batches):
    clean = model.measure([Batch(ROWS)])
    return np.abs(model.realign(batches, clean.tally().moments) - clean.log_probs).mean()


def test_a_shift_and_scale_of_each_channel_is_undone_across_batches():
    batches = [Batch(part) for part in np.split(SHIFTED, [1, 100])]
    assert error_after_realigning(load("tabular"), batches) < 1e-4


def test_a_large_window_is_realigned_in_bounded_passes(monkeypatch):
    model = load("tabular")
    clean, shifted = (model.measure([Batch(rows)]).log_probs for rows in (ROWS, SHIFTED))
    monkeypatch.setattr(realign, "PASS_VALUES", 5 * 8)
    passes = []
    model.module.register_forward_pre_hook(lambda _, args: passes.append(len(args[0])))
    assert error_after_realigning(model, [Batch(SHIFTED)]) < 0.1 * np.abs(shifted - clean).mean()
    assert max(passes[1:]) == 8


def test_images_of_mixed_sizes_are_aligned_together_not_each_by_itself():
    model = load()
    images = tuple(noise(3, 16 + row, 16, seed=row) + row % 4 for row in range(48))
    clean = model.measure([Batch(images)])
    realigned = model.realign([Batch(images)], clean.tally().moments)
    spread = np.abs(clean.log_probs - clean.log_probs.mean(axis=0)).mean()
    assert np.abs(realigned - clean.log_probs).mean() < 0.25 * spread


@pytest.mark.parametrize("quirk", ["view", "keyword", "in place"])
def test_a_window_realigned_to_its_own_moments_is_unchanged(quirk):
    batch = Batch(noise(8, 3, 10, 10))
    clean = odd(quirk).measure([batch])
    realigned = odd(quirk).realign([batch], clean.tally().moments)
    np.testing.assert_allclose(realigned, clean.log_probs, atol=1e-5)


def test_only_a_classifier_can_be_realigned():
    model = load("tabular", outputs="none")
    with pytest.raises(ModelError, match="not a classifier"):
        model.realign([Batch(ROWS)], tally_of(model, ROWS).moments)
