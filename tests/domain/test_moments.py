from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.moments import Layer, Layout, Measurement
from monitor.domain.signals import Metric
from monitor.drift.packing import pack, unpack
from monitor.drift.scores import score

LAYOUT = Layout((Layer("a", 2, weight=0.5), Layer("b", 1)))


def measured(samples, **values):
    """Each sample is (positions, 3 channels), and may have any number of positions."""
    count = np.array([[len(sample)] * 2 for sample in samples], dtype=float)
    mean, var = (np.array([f(each, axis=0) for each in samples]) for f in (np.mean, np.var))
    return Measurement(LAYOUT, count, mean, var, values=values)


@given(
    sizes=st.lists(st.integers(1, 9), min_size=2, max_size=30),
    cuts=st.sets(st.integers(1, 29)),
    centre=st.sampled_from([0, 1, 1e6]),
)
def test_any_chunking_gives_the_moments_of_the_whole(sizes, cuts, centre):
    rng = np.random.default_rng(0)
    samples = [rng.normal(centre, 0.1, (size, 3)) for size in sizes]
    measurement = measured(samples)
    edges = [0, *sorted(cut for cut in cuts if cut < len(sizes)), len(sizes)]
    first, *rest = (unpack(pack(measurement[a:b].tally())) for a, b in pairwise(edges))
    total, whole = sum(rest, first), np.concatenate(samples)
    assert (total.samples, total.moments.layout) == (len(sizes), LAYOUT)
    assert total.moments.mean == pytest.approx(whole.mean(axis=0), rel=1e-9, abs=1e-12)
    assert total.moments.var == pytest.approx(whole.var(axis=0), rel=1e-6)


def test_values_are_averaged_over_the_samples_that_have_them():
    measurement = measured([np.ones((2, 3))] * 4, entropy=np.array([np.nan, 1, np.nan, 4]))
    total = (measurement[:1].tally() + measurement[1:].tally()).totals["entropy"]
    assert (total.count, total.mean) == (2, 2.5)


def test_drift_is_the_weighted_mean_of_unweighted_layers():
    # Channel means 1, 3 and 2; deviations 1, 1 and 3.
    moments = measured([np.array([[0, 2, -1], [2, 4, 5]])]).tally().moments
    scores = score(moments, Metric.WASSERSTEIN)
    assert (scores.layers, scores.drift) == ({"a": 5, "b": 8}, (0.5 * 5 + 8) / 2)


def test_a_score_that_is_not_finite_is_unknown():
    scores = score(measured([np.array([[0, 0, 1e200]])]).tally().moments, Metric.WASSERSTEIN)
    assert (scores.drift, scores.layers) == (None, {"a": 1, "b": None})
