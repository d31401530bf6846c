from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from monitor.controller.alerting.segments import watch_segments
from monitor.controller.upkeep.retention import apply_retention
from monitor.domain.alerts import AlertState, Track
from monitor.domain.decisions import Activation
from monitor.domain.errors import Fenced
from monitor.domain.messages import publish_destination
from monitor.domain.records import labels_of
from monitor.domain.swaps import ActiveModel, Phase
from monitor.domain.tasks import Question
from monitor.runtime.lease import CONTROLLER, Leadership, Lease
from monitor.store import alerts, outbox, streams
from monitor.store.charts import series
from monitor.store.charts.resolution import Scope
from monitor.store.schema import tables
from monitor.store.schema.rollup_tables import DAY, HOUR, metadata
from monitor.store.upkeep import retention
from monitor.store.upkeep.migrate import open_database
from tests.support.history import (
    MIN_SAMPLES,
    STREAM,
    at,
    config_of,
    register,
    store,
    store_alert,
    store_swap,
    window,
)


class House:
    def __init__(self, database):
        self.database, self.config, self.today = database, config_of(), datetime.now(UTC)
        lease = Lease(database, CONTROLLER, timedelta(hours=1))
        lease.renew()
        self.leadership = lease.leadership()
        register(database)

    def day(self, number):
        return self.today + timedelta(days=number)

    def clean(self, day):
        watch_segments(self.leadership, {}, self.config.retention.segments, self.day(day))
        while apply_retention(self.leadership, self.config, self.day(day)):
            pass

    def column(self, table, name):
        with self.database.read() as tx:
            return sorted(tx.scalars(sa.select(metadata.tables[table].c[name])))

    def insert(self, table, **row):
        with self.database.write() as tx:
            tx.execute(table.insert().values({"stream": STREAM, **row}))

    def reject(self, offset, **row):
        place = {"time": at(0), "partition": 0, "offset": offset}
        self.insert(tables.rejections, **place, cause="empty", detail="", **row)

    def chart(self, since=0):
        with self.database.read() as tx:
            scope = Scope(STREAM, at(since), at(DAY - 1), MIN_SAMPLES)
            found = series.over_time(tx, scope, "drift", 100)
        return found.plan.source, [point.max for _, point in found.points]


@pytest.fixture
def house(database_url):
    database = open_database(database_url)
    yield House(database)
    database.close()


def test_a_backlog_years_old_is_kept_from_when_it_was_stored(house):
    store(house.database, [window(-3650 * DAY), window(0)])
    house.reject(1)
    store_alert(house.database, 0, resolved=10)
    house.clean(0)
    house.clean(29)
    assert house.column("windows", "id") == [1, 2]
    assert house.column("rejections", "offset") == [1]

    store(house.database, [window(-7000 * DAY)])
    house.clean(31)
    assert house.column("windows", "id") == [3]
    assert house.column("rejections", "offset") == []
    assert house.column("alerts", "id") == [1]


def test_charts_outlive_the_windows_and_keep_their_extremes(house):
    store(house.database, [window(0, 0.1), window(30, 5.0), window(2 * HOUR, 0.2)])
    house.clean(0)
    assert house.chart() == (0, [0.1, 5.0, 0.2])
    house.clean(31)
    assert house.column("windows", "id") == []
    assert house.chart() == (HOUR, [5.0, 0.2])
    with house.database.read() as tx:
        assert series.extent(tx, STREAM) == (at(0), at(3 * HOUR - 1))
    house.clean(91)
    assert house.chart() == (DAY, [5.0])

    store(house.database, [window(5 * HOUR, 0.3)])
    assert house.chart(since=3 * HOUR) == (0, [0.3])


def test_unevaluated_windows_are_spared(house):
    store(house.database, [window(0)])
    store(house.database, [window(1)], evaluate=False)
    house.clean(0)
    house.clean(1000)
    assert house.column("windows", "id") == [2]


def test_a_round_is_bounded_and_says_when_more_remains(house, monkeypatch):
    store(house.database, [window(0)] * 25)
    house.clean(0)
    monkeypatch.setattr(retention, "BATCH", 10)
    rounds = [
        (
            apply_retention(house.leadership, house.config, house.day(31)),
            len(house.column("windows", "id")),
        )
        for _ in range(3)
    ]
    assert rounds == [(True, 15), (True, 5), (False, 0)]


def test_rejections_are_capped_for_each_stream(house):
    house.config = config_of(retention={"max_rejections": 2})
    house.reject(100, stream="quiet")
    for offset in (50, 51, 52):
        house.reject(offset, stream=labels_of(STREAM))
    for offset in range(5):
        house.reject(offset)
    house.clean(0)
    assert house.column("rejections", "offset") == [3, 4, 51, 52, 100]


def test_only_alerts_resolved_long_ago_go(house):
    store_alert(house.database, resolved=10)
    firing = store_alert(house.database)
    lately = store_alert(house.database, state=AlertState.RESOLVED, resolved_at=house.day(300))
    house.clean(0)
    house.clean(366)
    assert house.column("alerts", "id") == [firing.id, lately.id]


def test_swaps_still_needed_stay(house):
    done = {"phase": Phase.DONE, "activated_at": at(0)}
    store_swap(house.database, phase=Phase.DONE)
    store_swap(house.database, **done, generation=1)
    current = store_swap(house.database, **done, generation=2)
    waiting = store_swap(house.database)
    for_cooldown = store_swap(house.database, phase=Phase.DONE, phase_time=house.day(-0.5))
    with house.database.write() as tx:
        streams.update(tx, STREAM, generation=2, arrival=current.id)
    house.config = config_of(retention={"events": "1m"})
    house.clean(0)
    assert house.column("swaps", "id") == [current.id, waiting.id, for_cooldown.id]


def test_undelivered_messages_are_dropped_aloud_but_for_the_last_published_swap(house, tmp_path):
    publish = {"type": "file", "path": tmp_path / "active.json"}
    house.config = config_of(stream={"swap": {"publish": publish}})
    published = publish_destination(STREAM)
    with house.database.write() as tx:
        for generation in (1, 2):
            activation = Activation(STREAM, generation, "day", "version", None, house.today)
            outbox.add(tx, ["dead", published], "subject", activation, house.today)
    house.clean(29)
    assert len(house.column("outbox", "id")) == 4
    with capture_logs() as logs:
        house.clean(31)
    dropped = {line["to"]: line["messages"] for line in logs if line["log_level"] == "warning"}
    assert dropped == {"dead": 2, published: 1}
    assert house.column("outbox", "id") == [4]


def test_labels_wait_as_long_as_their_stream_says(house):
    house.config = config_of(stream={"labels": {"wait": "5d"}})
    house.insert(tables.labels, record_id="r", time=house.today, labels=np.zeros(1))
    house.clean(4)
    assert house.column("labels", "record_id") == ["r"]
    house.clean(6)
    assert house.column("labels", "record_id") == []


def test_a_persons_label_of_a_sample_stays_as_long_as_windows_do(house):
    house.insert(tables.labels, record_id="sample:1:2:3", time=house.today, labels=np.zeros(1))
    house.clean(29)
    assert house.column("labels", "record_id") == ["sample:1:2:3"]
    house.clean(31)
    assert house.column("labels", "record_id") == []


def test_kept_examples_go_as_soon_as_the_stream_stops_asking_for_them(house):
    house.config = config_of(stream={"keep_examples": True})
    house.insert(tables.galleries, alert_id=1, time=house.today, gallery={"shifted": []})
    house.clean(29)
    assert house.column("galleries", "gallery") == [{"shifted": []}]
    house.config = config_of()
    house.clean(0)
    assert house.column("galleries", "gallery") == [None]


def test_in_the_end_nothing_remains_of_a_stream_that_left_the_config(house):
    # These hold a fixed number of rows for a stream, or are bounded by whoever writes them.
    bounded = {"leases", "streams", "partitions", "files", "open_windows", "baselines", "carries"}
    bounded |= {"marks", "horizons", "replicas", "rhythms", "earlier_baselines", "derived_models"}
    bounded |= {"sources"}  # a row each time that an operator changes the source
    bounded |= {"segment_models"}  # servers still follow it, should the stream come back
    growing = [table for name, table in metadata.tables.items() if name not in bounded]
    store(house.database, [window(0, segment="a")])
    store_alert(house.database, resolved=1)
    store_swap(house.database, phase=Phase.DONE)
    with house.database.write() as tx:
        alerts.save_tracks(tx, STREAM, {("high-drift", "a"): Track()})
    for table in growing:
        if not house.column(table.name, next(iter(table.primary_key)).name):
            needed = (each for each in table.c if not each.nullable and each.name != "stream")
            house.insert(table, **{each.name: _filler(each, house.today) for each in needed})

    house.config = config_of("another")
    house.clean(0)
    house.clean(732)
    with house.database.read() as tx:
        left = [table.name for table in growing if retention.any_row(tx, table, sa.true())]
    assert left == []


def _filler(column, now):
    fillers = {"Time": now, "Text": "a", "JSON": {}, "Array": np.zeros(1), "Boolean": True}
    if column.name == "question":
        return Question(ActiveModel("day", "version", 0, now))
    return fillers.get(type(column.type).__name__, 1)


def test_marks_do_not_pile_up(house):
    house.config = config_of(retention={"windows": "2d"})
    for day in range(8):
        store(house.database, [window(0)])
        house.clean(day)
    assert len(house.column("marks", "time")) == 3


def test_a_deposed_controller_removes_nothing(house):
    store(house.database, [window(0)])
    house.clean(0)
    with pytest.raises(Fenced):
        apply_retention(Leadership(house.database, CONTROLLER, 0), house.config, house.day(99))
    assert house.column("windows", "id") == [1]
