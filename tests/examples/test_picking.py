"""The first labels of a fair order say how accurate a model is, and the hardest are mistakes."""

from datetime import UTC, datetime

import numpy as np

from monitor.domain.windows import SampleAddress
from monitor.examples.labelling import wilson
from monitor.examples.picking import fair_order, hardest
from monitor.examples.reading import Whereabouts
from monitor.examples.survey import Surveyed
from monitor.selection.few_labels import Labelled

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def pool_of(seed, size=256):
    """A calibrated model, which is least sure of what has shifted most."""
    rng = np.random.default_rng(seed)
    confidence, classes = rng.beta(0.9, 0.6, size), rng.choice(4, size, p=[0.55, 0.3, 0.1, 0.05])
    places = (Whereabouts(SampleAddress(seed, 0, n), "", NOW, "", "m", "v") for n in range(size))
    pool = [
        Surveyed(where, n.to_bytes(2), 1 - confidence[n], classes[n], confidence[n], 4)
        for n, where in enumerate(places)
    ]
    return pool, rng.random(size) < confidence


def rows(samples):
    return [each.where.address.row for each in samples]


def test_the_start_of_a_fair_order_is_unbiased_and_within_its_interval():
    errors, held = [], []
    for seed in range(200):
        pool, right = pool_of(seed)
        order = fair_order(pool)
        assert sorted(rows(order)) == rows(pool)
        assert {each.prediction for each in order[:36]} >= {0, 1, 2}
        value, low, high = wilson(Labelled(right[rows(order[:36])].sum(), 36))
        errors.append(value - right.mean())
        held.append(low <= right.mean() <= high)
    assert abs(np.mean(errors)) < 0.015
    assert np.mean(held) >= 0.9


def test_the_hardest_are_mostly_mistakes_of_each_common_class_and_never_repeat():
    pool, right = pool_of(0)
    chosen = hardest([*pool, *pool], 24, taken=pool[:100])
    assert len(set(rows(chosen))) == 24
    assert min(rows(chosen)) >= 100
    assert {each.prediction for each in chosen} >= {0, 1, 2}
    assert right[rows(chosen)].mean() < right.mean() - 0.2
