"""Whatever a chart is read from, it must say what the windows themselves say."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from monitor.store import windows
from monitor.store.charts import layers, resolution, rollups, series
from monitor.store.charts.resolution import Scope, round_step
from monitor.store.schema.rollup_tables import DAY, HOUR, MINUTE, RAW
from monitor.store.upkeep.migrate import open_database
from tests.support.history import MIN_SAMPLES, STREAM, at, store, window


@pytest.fixture(params=["windows", "roll-ups"])
def source(request, monkeypatch):
    if request.param == "roll-ups":
        monkeypatch.setattr(resolution, "MAX_RAW_WINDOWS", 0)
    return request.param


@pytest.fixture
def database(database_url):
    database = open_database(database_url)
    yield database
    database.close()


def scope(since=0, until=DAY - 1, **filters):
    return Scope(STREAM, at(since), at(until), MIN_SAMPLES, **filters)


def drift(database, where, points=100, signal="drift"):
    with database.read() as tx:
        return series.over_time(tx, where, signal, points)


def heat_map(database, where, points=100):
    with database.read() as tx:
        return layers.heat_map(tx, where, points)


def scattered(count=260):
    """Out of order, as several partitions store them."""
    rng = np.random.default_rng(0)
    return [
        window(
            rng.uniform(0, 2 * DAY),
            rng.lognormal(-4),
            segment=["", "a/b", "<script>"][rng.integers(3)],
            model=["day", "night/v2"][rng.integers(2)],
            samples=int(rng.integers(MIN_SAMPLES, 257)),
            entropy=None if rng.random() < 0.2 else rng.normal(),
            layers={'odd "name".bn': rng.random(), "head": None if rng.random() < 0.3 else 1.5},
        )
        for _ in range(count)
    ]


def expected(closed, step, value_of):
    buckets = defaultdict(list)
    for each in closed:
        if (value := value_of(each)) is not None:
            buckets[each.time.timestamp() // step * step].append((value, each.samples))
    rows = []
    for start, found in sorted(buckets.items()):
        values, samples = zip(*found, strict=True)
        mean = np.average(values, weights=samples)
        rows.append((start - at(0).timestamp(), min(values), mean, max(values), sum(samples)))
    return np.array(rows)


def figures(found):
    return np.array(
        [((t - at(0)).total_seconds(), p.min, p.mean, p.max, p.samples) for t, p in found.points]
    )


def test_series_agree_with_the_windows_under_every_filter(database, source):
    closed = scattered()
    store(database, closed)
    store(database, [window(5, 99.0, stream="other")])
    for filters in ({}, {"segment": ""}, {"model": "night/v2"}, {"segment": "a/b", "model": "day"}):
        mine = [
            each
            for each in closed
            if filters.get("segment", each.segment) == each.segment
            and filters.get("model", each.origin.model) == each.origin.model
        ]
        where = scope(until=2 * DAY - 1, **filters)
        for points in (2, 17):
            for signal in ("drift", "entropy"):
                found = drift(database, where, points, signal)
                assert (found.plan.source == RAW) == (source == "windows")
                wanted = expected(mine, found.plan.step, lambda w, s=signal: _value(w, s))
                assert figures(found) == pytest.approx(wanted)
            for layer in closed[0].scores.layers:
                with database.read() as tx:
                    found = layers.over_time(tx, where, layer, points)
                wanted = expected(mine, found.plan.step, lambda w, n=layer: w.scores.layers[n])
                assert figures(found) == pytest.approx(wanted)


def _value(closed, signal):
    return closed.scores.drift if signal == "drift" else closed.scores.signals[signal]


def test_a_spike_and_a_dip_survive_at_every_step(database, monkeypatch):
    monkeypatch.setattr(resolution, "MAX_RAW_WINDOWS", 0)
    store(
        database, [window(second, {70: 9.0, 80: 0.001}.get(second, 0.1)) for second in range(220)]
    )
    sources = set()
    for until in (HOUR, DAY - 1, 7 * DAY, 400 * DAY):
        found = drift(database, scope(until=until), points=200)
        sources.add(found.plan.source)
        assert max(point.max for _, point in found.points) == 9.0
        assert min(point.min for _, point in found.points) == 0.001
        assert sum(point.windows for _, point in found.points) == 220
        grid = heat_map(database, scope(until=until), points=200)
        assert grid.values("max")[:, 0].max() == 9.0
        assert sum(grid.windows) == 220
    assert sources == {MINUTE, 10 * MINUTE, HOUR, DAY}


def test_few_windows_are_shown_one_by_one(database):
    store(
        database, [window(1.5, 0.1), window(1.5, 0.2), window(2, None), window(3, 0.3, samples=5)]
    )
    found = drift(database, scope())
    assert found.plan.step == RAW
    assert [(time, p.mean, p.undersized) for time, p in found.points] == [
        (at(1.5), 0.1, False),
        (at(1.5), 0.2, False),
        (at(3), 0.3, True),
    ]
    assert heat_map(database, scope()).times == [at(1.5), at(1.5), at(2), at(3)]


def test_undersized_windows_count_only_where_there_are_no_others(database, source):
    small = {"samples": MIN_SAMPLES - 1}
    store(database, [window(1, 0.25), window(2, 7.0, **small), window(DAY, 4.0, **small)])
    where = scope(until=DAY + 1)
    points = drift(database, where, points=2).points
    assert [(p.max, p.windows, p.undersized) for _, p in points] == [(0.25, 1, False), (4, 1, True)]
    grid = heat_map(database, where, points=2)
    assert (grid.values("max")[:, 0].tolist(), grid.undersized) == ([0.25, 4.0], [False, True])


def test_models_with_other_layers_share_a_heat_map(database, source):
    first = window(0, layers={"z": 1.0, "shared": 2.0})
    second = window(1, model="night/v2", layers={"shared": 4.0, "a": 8.0})
    store(
        database, [first, second, window(DAY, model="night/v2", layers={"shared": 3.0, "a": None})]
    )
    grid = heat_map(database, scope(until=DAY), points=2)
    assert grid.layers == ["z", "shared", "a"]
    np.testing.assert_equal(grid.values("mean"), [[1, 3, 8], [math.nan, 3, math.nan]])


def test_a_late_signal_counts_once(database, monkeypatch):
    monkeypatch.setattr(resolution, "MAX_RAW_WINDOWS", 0)
    store(database, [window(0, segment="a", entropy=0.5, accuracy=None)])
    with database.write() as tx:
        (stored,) = windows.newest(tx, STREAM, 1)
        rollups.amend(tx, stored, {"accuracy": 0.75, "entropy": 0.6}, MIN_SAMPLES)
    for where in (scope(), scope(segment="a")):
        for signal, value in {"drift": 0.01, "entropy": 0.5, "accuracy": 0.75}.items():
            ((_, point),) = drift(database, where, signal=signal).points
            assert (point.windows, point.max) == (1, value)


def test_extreme_values_and_times_do_not_stop_the_evaluator(database, source):
    before_1970 = -at(0).timestamp() - 30.5
    odd = [window(before_1970, 1e308, segment="nul\0", p_value=5e-324) for _ in range(3)]
    store(database, odd)
    store(database, odd)
    where = scope(before_1970 - DAY, before_1970 + 1, segment="nul\0")
    ((time, point),) = drift(database, where, points=2).points
    assert (time.date().isoformat(), point.windows, point.max) == ("1969-12-31", 6, rollups.LARGEST)
    assert drift(database, where, 2, "p_value").points[0][1].max < 1e-300
    assert np.isfinite(heat_map(database, where, points=2).values("mean")).all()


def test_the_last_instant_of_a_bucket_stays_in_it(database, source):
    store(database, [window(DAY - 1e-6, 0.5)] * 3)
    assert [time for time, _ in drift(database, scope(until=DAY), points=2).points] == [at(0)]


def test_segments_are_summed_up_separately(database, source):
    closed = scattered(60)
    store(database, closed)
    with database.read() as tx:
        _, found = series.by_segment(tx, replace(scope(until=2 * DAY), model="day"), "drift")
    assert set(found) == {"", "a/b", "<script>"}
    for segment, summary in found.items():
        mine = [w.scores.drift for w in closed if (w.segment, w.origin.model) == (segment, "day")]
        assert (summary.min, summary.max, summary.windows) == (min(mine), max(mine), len(mine))


def test_a_step_never_gives_more_points_than_asked_for():
    rng = np.random.default_rng(0)
    for _ in range(3000):
        first, points = int(rng.integers(-(10**9), 10**9)), int(2 ** rng.uniform(1, 11))
        last = first + int(10 ** rng.uniform(0, 10))
        step = round_step(first, last, points)
        assert last // step - first // step + 1 <= points
        assert step <= max(4 * (last - first) / (points - 1), 1)
