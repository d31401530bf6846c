"""Segments that stop, and retiring them."""

import time
from datetime import timedelta

import pytest

from monitor.controller.alerting.segments import watch_segments
from monitor.domain.progress import Progress
from monitor.runtime.lease import CONTROLLER, Lease
from monitor.runtime.stream import Stream
from monitor.store import alerts, partitions, segments, streams
from monitor.store.upkeep.migrate import open_database
from tests.support.history import STREAM, at, config_of, register
from tests.support.http_stub import HttpStub
from tests.support.site import images


class Yard:
    """A stream whose worker stores records once a minute."""

    def __init__(self, database):
        self.database, self.minute, self.max_age = database, 0, timedelta(days=7)
        lease = Lease(database, CONTROLLER, timedelta(hours=1))
        lease.renew()
        self.leadership = lease.leadership()
        register(database)
        self.configure()

    def configure(self, **keys):
        settings = config_of(stream=keys).streams[STREAM]
        self.stream = Stream(STREAM, settings, None, None, None, None, None, {}, at(0))

    def send(self, minutes, *names, lag=0):
        """Returns the alerts that are open afterwards."""
        for _ in range(minutes):
            self.minute += 1
            now, progress = at(60 * self.minute), Progress(records=2, lag=lag, arrived=set(names))
            with self.database.write() as tx:
                revision = partitions.claim(tx, STREAM, 0).revision
                partitions.save(tx, STREAM, 0, revision, progress, {}, now)
            watch_segments(self.leadership, {STREAM: self.stream}, self.max_age, now)
        with self.database.read() as tx:
            return [(a.rule, a.segment, a.summary) for a in alerts.unresolved(tx, STREAM)]


@pytest.fixture
def yard(database_url):
    database = open_database(database_url)
    yield Yard(database)
    database.close()


def test_a_stopped_camera_alerts_by_default_until_it_sends_again(yard):
    yard.send(12, "gate", "dock")
    assert yard.send(20, "dock", lag=1000) == []
    assert yard.send(10, "dock") == []
    assert yard.send(1, "dock") == [
        ("segment-stopped", "gate", "no_data is 31m (limit: above 10m)")
    ]
    assert yard.send(1, "gate") == []


def test_a_rule_on_no_data_takes_the_place_of_the_default(yard):
    yard.configure(rules=[{"name": "quiet", "signal": "no_data", "above": "5m"}])
    yard.send(12, "gate", "dock")
    assert yard.send(12, "dock") == [("quiet", "gate", "no_data is 6m (limit: above 5m)")]


def test_age_retires_a_stopped_camera_but_not_one_whose_window_is_still_open(yard):
    with yard.database.write() as tx:
        streams.touch_segments(tx, STREAM, ["gate", "dock"], at(0))
    yard.max_age = timedelta(minutes=15)
    yard.send(12, "gate", "dock")
    assert yard.send(15, "dock")
    assert yard.send(1, "dock") == []
    with yard.database.read() as tx:
        assert streams.known_segments(tx, STREAM) == {"dock"}
        assert segments.load_rhythms(tx, STREAM).keys() == {"", "dock"}
        assert alerts.load_tracks(tx, STREAM, ["gate"]) == {}


def states(site):
    return [(alert["segment"], alert["state"]) for alert in site.json("alerts")]


@pytest.mark.slow
def test_the_daemon_judges_silence_by_arrival_and_not_by_the_records_times(site):
    site.configure(rules=[{"name": "quiet", "signal": "no_data", "above": "1s"}])
    daemon, sample, sent = site.start(), images(count=1).inputs, iter(range(10_000))

    def send(*names):
        for name in names:
            site.put(sample, segment=name, at=1_600_000_000 + next(sent))
        return site.status["records"]

    site.put(sample, segment="upload")
    for rounds in range(1, 9):
        send("gate", "dock")
        daemon.wait_for(lambda: site.status["records"] > 2 * rounds, "records")  # noqa: B023
    daemon.wait_for(lambda: send("dock") and any(name for name, _ in states(site)), "an alert")
    assert [each for each in states(site) if each[0]] == [("gate", "firing")]


def test_retiring_a_segment_ends_its_alerts_until_it_sends_again(site):
    with HttpStub() as stub:
        hook = {"type": "webhook", "url": stub.url}
        site.configure({"notifiers": {"hook": hook}}, swap={"mode": "off"})
        for name in ("gate", "dock"):
            site.feed("night", 2, segment=name)
        site.run()
        assert "has no segment 'gaet'" in site.cli("retire", "dock", "gaet", code=2).err
        site.cli("retire", "gate")
        site.run()
        assert states(site) == [("gate", "resolved"), ("dock", "firing")]
        assert site.status["segments"] == 1
        assert "its segment was retired" in stub.requests[-1].json()["data"]["text"]
        site.feed("night", 2, segment="gate")
        site.run()
        assert states(site)[-1] == ("gate", "firing")


def test_a_segment_retires_by_age(site):
    site.configure(swap={"mode": "off"})
    site.feed("night", 2, segment="gate")
    site.run()
    site.configure({"retention": {"segments": "100ms"}})
    time.sleep(0.1)
    site.run()
    assert (states(site), site.status["segments"]) == ([("gate", "resolved")], 0)
