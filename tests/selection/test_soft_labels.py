import numpy as np
import pytest

from monitor.selection.accuracy import SoftLabels
from monitor.selection.soft_labels import (
    belief_in_change,
    belief_in_surer,
    concur,
    credibility,
    pooled,
    probabilities,
    rescaled,
    under_own_mix,
)
from monitor.selection.transfer import leep


def uniform(classes):
    return np.full(classes, 1 / classes)


def labels_from(mix, samples=512):
    return np.random.default_rng(0).choice(len(mix), samples, p=mix)


def opinion(labels, classes, skill=2.0, seed=1):
    """The exact posterior, under a uniform mix, of a noisy look at each label."""
    look = np.random.default_rng(seed).normal(size=(len(labels), classes))
    look[np.arange(len(labels)), labels] += skill
    return probabilities(skill * look)


def log_loss(probs, labels):
    return -np.log(probs[np.arange(len(labels)), labels]).mean()


def test_a_skewed_mix_is_recovered():
    labels = labels_from([0.7, 0.2, 0.1, 0, 0], 2000)
    mix, probs = np.bincount(labels, minlength=5) / 2000, opinion(labels, 5, skill=1.5)
    assert abs(probs.mean(axis=0) - mix).max() > 0.2
    assert under_own_mix(probs, uniform(5)).mean(axis=0) == pytest.approx(mix, abs=0.05)


def test_rescaling_removes_a_bias():
    labels = labels_from(uniform(5))
    fair = opinion(labels, 5)
    biased = probabilities(np.log(fair) + np.array([3, 0, 0, -2, 0]))
    assert log_loss(rescaled(biased, uniform(5)), labels) < 1.05 * log_loss(fair, labels)
    assert log_loss(biased, labels) > 1.5 * log_loss(fair, labels)


@pytest.mark.parametrize("adjust", [under_own_mix, rescaled])
def test_confidence_stays_honest_with_more_classes_than_samples(adjust):
    labels = labels_from(uniform(1000), 256)
    probs = opinion(labels, 1000, skill=4.0)
    predictions = probs.argmax(axis=1)
    estimate = adjust(probs, uniform(1000))[np.arange(256), predictions].mean()
    assert estimate == pytest.approx((predictions == labels).mean(), abs=0.06)


def test_a_few_classes_among_a_thousand_are_found():
    labels = labels_from(uniform(10), 256)
    probs = under_own_mix(opinion(labels, 1000, skill=3.0), uniform(1000))
    assert probs.mean(axis=0)[:10].sum() > 0.85


def test_copies_of_a_model_share_one_vote():
    labels = labels_from(uniform(5))
    one, other = opinion(labels, 5, seed=1), opinion(labels, 5, seed=2)
    assert pooled([one, one, one, other], [0] * 4) == pytest.approx(
        pooled([one, other], [0] * 2), abs=0.01
    )


def test_a_weak_or_handicapped_model_has_little_say():
    labels = labels_from(uniform(5))
    strong, weak = opinion(labels, 5, 3.0), opinion(labels, 5, 0.2, seed=2)
    evenly = probabilities(np.log(strong * weak) / 2)
    assert log_loss(pooled([strong, weak], [0, 0]), labels) < 0.8 * log_loss(evenly, labels)
    assert pooled([strong, weak], [50, 0]) == pytest.approx(weak, abs=1e-3)


def test_a_model_made_for_other_data_does_not_concur():
    labels = labels_from(uniform(5))
    one = opinion(labels, 5)
    assert concur(one, opinion(labels, 5, seed=2))
    assert not concur(one, opinion(labels[::-1], 5, seed=2))


def test_a_large_shift_excuses_predictions_that_stray_from_the_mix():
    skewed = [opinion(labels_from([0.4, 0.3, 0.1, 0.1, 0.1]), 5)]
    assert belief_in_change(skewed, uniform(5), distance=0.2) == 1
    assert belief_in_change(skewed, uniform(5), distance=2.0) == 0
    assert belief_in_change([opinion(labels_from(uniform(5)), 5)], uniform(5), distance=0.3) == 0


def test_the_error_of_a_gain_is_its_real_spread():
    errors, claimed = [], []
    for seed in range(200):
        labels = np.random.default_rng(seed).integers(5, size=256)
        one, other = (opinion(labels, 5, 1.5, seed=1000 * side + seed) for side in (1, 2))
        truth, ours, theirs = probabilities(np.log(one * other)), one.argmax(1), other.argmax(1)
        gain = SoftLabels(truth, truth, 0).gain(ours, over=theirs)
        errors.append(gain.value - (ours == labels).mean() + (theirs == labels).mean())
        claimed.append(gain.error)
    assert np.std(errors) == pytest.approx(np.mean(claimed), rel=0.15)


def test_not_knowing_the_mix_widens_the_interval():
    predictions = np.zeros(256, int)
    usual, changed = np.tile([0.5, 0.5], (256, 1)), np.tile([0.9, 0.1], (256, 1))
    torn = SoftLabels(usual, changed, 0.5).accuracy(predictions, 0.7)
    assert torn.value == pytest.approx(0.7)
    assert torn.low < 0.5 < 0.9 < torn.high


def test_leep_follows_its_definition():
    rng = np.random.default_rng(0)
    probs, labels = rng.dirichlet(np.ones(6), 40), rng.choice([2, 9, 700], 40)
    total = 0
    for row, label in zip(probs, labels, strict=True):
        total += np.log(row @ (probs[labels == label].sum(axis=0) / probs.sum(axis=0)))
    assert leep(np.log(probs), labels) == pytest.approx(total / 40)


def test_a_large_change_of_mix_is_credible_only_near_the_reference():
    one_class, mild = np.eye(10)[0], np.array([0.2, 0.0, *[0.1] * 8])
    assert credibility(one_class, uniform(10), distance=0.1, assurance=1) == 1
    assert credibility(one_class, uniform(10), distance=0.9, assurance=1) == 0
    assert credibility(mild, uniform(10), distance=0.9, assurance=1) == 1


def test_a_change_of_mix_that_the_model_is_unsure_of_is_not_credible():
    assert credibility(np.eye(10)[0], uniform(10), distance=0.1, assurance=0.6) == 0


def test_a_reading_that_is_not_believed_still_widens_the_interval():
    predictions = np.zeros(256, int)
    usual, changed = np.tile([0.1, 0.9], (256, 1)), np.tile([0.8, 0.2], (256, 1))
    estimate = SoftLabels(usual, changed, 0.0, withheld=1.0).accuracy(predictions, 0.9)
    assert estimate.value == pytest.approx(0.1)
    assert estimate.high > 0.7


def test_the_luck_of_a_small_window_is_not_a_change_of_mix():
    labels = np.repeat(np.arange(5), [8, 7, 6, 6, 5])
    few, many = (np.eye(5)[each] + 1e-6 for each in (labels, labels.repeat(100)))
    assert belief_in_change([few], uniform(5), distance=0.05) == 0
    assert belief_in_change([many], uniform(5), distance=0.05) == 1


def test_a_new_mix_is_believed_if_the_model_is_surer_of_it():
    sure, unsure = (opinion(labels_from(uniform(5)), 5, skill) for skill in (2.5, 1.5))
    assert belief_in_surer(sure, unsure) == 1
    assert belief_in_surer(unsure, sure) == belief_in_surer(sure, sure) == 0
