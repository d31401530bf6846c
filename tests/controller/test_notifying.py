"""From alerts to what a receiver gets: groups and silences, on a clock that the test moves."""

from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic import command

from monitor.alerts.lifecycle import Pace
from monitor.alerts.readings import reading_of
from monitor.controller.alerting import diagnoses
from monitor.controller.alerting.alerts import Alerting
from monitor.controller.alerting.silences import silence
from monitor.controller.notifying.dispatcher import Dispatcher, remind
from monitor.controller.notifying.groups import DIAGNOSIS_WAIT, Grouper
from monitor.controller.notifying.messages import post
from monitor.controller.operator import Operator
from monitor.controller.upkeep.retention import apply_retention
from monitor.diagnosis.changes import Change, Property, Trend
from monitor.diagnosis.summary import Diagnosis
from monitor.domain.errors import Conflict, Unavailable
from monitor.domain.messages import Event, Message
from monitor.notify.payload import encode_message
from monitor.runtime.lease import CONTROLLER, Lease
from monitor.runtime.stream import Stream
from monitor.store import alerts
from monitor.store.charts import listings
from monitor.store.database import Database
from monitor.store.health import vitals
from monitor.store.upkeep.migrate import alembic_config, open_database
from monitor.telemetry.metrics import Metrics
from tests.support.history import STREAM, at, config_of, register, window

HOOK = {"type": "webhook", "url": "http://127.0.0.1:9"}  # never called: the desk is the receiver
MANY = [f"camera-{index}" for index in range(1000)]


class Desk:
    def __init__(self, database):
        self.database, self.now = database, at(0)
        self.got, self.tried, self.refuses = [], [], lambda message: False
        lease = Lease(database, CONTROLLER, timedelta(hours=1))
        lease.renew()
        self.leadership = lease.leadership()
        register(database)
        self.start(HOOK)

    def start(self, notifier):
        self.config = config_of(notifiers={"hook": notifier})
        settings, notifiers = self.config.streams[STREAM], self.config.notifiers
        self.stream = Stream(STREAM, settings, None, None, None, None, None, notifiers, self.now)
        grouper = Grouper("notify:hook", notifiers["hook"].grouping)
        self.dispatcher = Dispatcher("notify:hook", self.send, Metrics(), lambda: self.now, grouper)

    def send(self, message):
        self.tried.append(message)
        if self.refuses(message):
            raise Unavailable("refused")
        self.got.append(message)

    def remind(self, firing):
        self.reminded = [message.segment for message in firing]

    def score(self, drift, *segments, awaiting=False):
        """Unless they are left `awaiting` it, alerts go without a diagnosis at once."""
        readings = [reading_of(window(0, drift, segment=name)) for name in segments]
        with self.database.write() as tx:
            rules = self.stream.settings.built_rules
            Alerting(tx, self.stream, self.now).judge(rules, readings, Pace())
            if not awaiting:
                alerts.close_diagnoses(tx, alerts.undiagnosed_ids(tx, STREAM))

    def silence(self, seconds, segment="", rule="high-drift"):
        operator = Operator(self.database, STREAM, self.stream.settings, "ann", lambda: self.now)
        silence(operator, rule, self.now + timedelta(seconds=seconds), segment)

    def wait(self, seconds=0):
        """What arrives by then: each message's event and segments."""
        self.now += timedelta(seconds=seconds)
        with self.database.write() as tx:
            Alerting(tx, self.stream, self.now).tidy()
        before = len(self.got)
        self.dispatcher.run(self.leadership)
        return [
            (each.event.removeprefix("alert."), *each.alerts.values()) for each in self.got[before:]
        ]


@pytest.fixture
def desk(database_url):
    database = open_database(database_url)
    yield Desk(database)
    database.close()


@pytest.mark.slow
def test_a_thousand_alerts_fire_in_one_message_and_resolve_in_one(desk):
    desk.score(0.5, *MANY)
    desk.score(0.0, *MANY)
    assert desk.wait() == [("firing", *MANY), ("resolved", *MANY)]
    assert desk.got[0].title == "high-drift is firing on cameras, in 1,000 segments"
    assert "camera-9 and 990 more" in desk.got[0].text
    assert desk.got[0].details["value"] == 0.5


def test_alerts_that_trickle_in_take_a_few_messages(desk):
    for name in MANY[:60]:
        desk.score(0.5, name)
        desk.wait(1)
    desk.wait(60)
    assert [len(message.alerts) for message in desk.got] == [1, 1, 1, 4, 16, 37]
    desk.wait(120)
    for name in ("late", "later"):
        desk.score(0.5, name)
        assert desk.wait(2) == [("firing", name)]


def test_the_wait_for_a_group_does_not_make_one_refusal_a_lasting_problem(desk):
    desk.score(0.5, "gate")
    desk.refuses = lambda message: True
    desk.wait(50)
    with desk.database.read() as tx:
        (refused,) = vitals.undelivered(tx, [STREAM])[STREAM]
    assert refused.since == desk.now


def test_a_message_waits_only_so_long_for_its_diagnosis_and_nothing_passes_it(desk):
    desk.score(0.5, "gate", awaiting=True)
    desk.score(0.0, "gate", awaiting=True)
    swap = Message("swap", Event.SWAP_ACTIVE, desk.now, STREAM, "", "", details={"swap_id": 1})
    with desk.database.write() as tx:
        post(tx, desk.stream, "swaps", swap)
    assert desk.wait(DIAGNOSIS_WAIT.total_seconds() - 1) == []
    assert desk.wait(1) == [("firing", "gate"), ("swap.active",), ("resolved", "gate")]


def test_diagnosis_keeps_to_its_share_of_time_and_a_group_leads_with_it(desk, monkeypatch):
    seconds, dark = [0.0], Change(Property.BRIGHTNESS, Trend.DOWN, "images are darker")

    def slowly(database, stream, alert, one_pass):
        seconds[0] += diagnoses.SAVINGS / 2
        yield Diagnosis([dark]).as_json(alert.segment)

    monkeypatch.setattr(diagnoses, "diagnose_alert", slowly)
    job = diagnoses.Diagnoses(desk.stream, lambda: seconds[0])

    def fire(*segments):
        desk.score(0.5, *segments, awaiting=True)
        assert job.run(desk.leadership)
        assert not job.run(desk.leadership)
        assert desk.wait() == [("firing", *segments)]
        desk.wait(600)
        return desk.got[-1]

    group = fire(*MANY[:5])
    assert group.text.startswith("In camera-0, images are darker.\nSegments: camera-0, camera-1")
    assert [bool(each["summary"]) for each in group.details["alerts"]] == [True] * 2 + [False] * 3
    assert fire("gate").details["diagnosis"] is None
    seconds[0] += 1
    assert fire("yard").details["diagnosis"]
    seconds[0] += diagnoses.SAVINGS / 2 / diagnoses.SHARE - 2
    assert fire("dock").details["diagnosis"] is None


def test_a_few_alerts_never_wait_and_keep_their_own_messages(desk):
    few = ["gate", "yard", "dock"]
    for drift, event in [(0.5, "firing"), (0.0, "resolved")] * 3:
        desk.score(drift, *few)
        assert desk.wait() == [(event, name) for name in few]
    assert desk.got[0].segment == "gate"
    assert "alerts" not in desk.got[0].details


@pytest.mark.parametrize("first", [["gate"], ["gate", *MANY[:3]]])
def test_a_message_that_was_tried_is_the_same_after_a_restart(desk, first):
    desk.refuses = lambda message: True
    desk.score(0.5, *first)
    desk.wait()
    desk.score(0.5, *MANY[5:9])
    desk.score(0.0, "gate")
    desk.refuses = lambda message: False
    desk.start(HOOK)
    got = desk.wait()
    assert sorted(got) == [("firing", *MANY[5:9]), ("firing", *first), ("resolved", "gate")]
    assert got[-1] == ("resolved", "gate")
    assert desk.tried[0] in desk.got


def test_a_message_that_is_always_refused_holds_up_only_its_own_segment(desk):
    desk.refuses = lambda message: message.segment == "odd"
    desk.score(0.5, "odd")
    desk.wait()
    desk.score(0.0, "odd")
    desk.score(0.5, "gate")
    assert desk.wait(60) == [("firing", "gate")]


@pytest.mark.parametrize(
    "notifier", [{"type": "alertmanager", "urls": [HOOK["url"]]}, HOOK | {"group_interval": "0s"}]
)
def test_some_receivers_get_each_alert(desk, notifier):
    desk.start(notifier)
    desk.score(0.5, *MANY[:5])
    assert desk.wait() == [("firing", name) for name in MANY[:5]]


def test_a_group_fits_in_a_kafka_record(desk):
    desk.score(0.5, *("\N{CAMERA}" * 190 + name for name in MANY[:500]))
    assert sum(len(segments) for _, *segments in desk.wait()) == 500
    assert max(len(encode_message(message)) for message in desk.got) < 1_000_000


def test_a_resolution_waits_for_the_end_of_the_silence_however_long(desk):
    desk.score(0.5, "gate")
    desk.wait()
    desk.silence(40 * 86_400)
    desk.score(0.0, "gate")
    assert desk.wait(39 * 86_400) == []
    apply_retention(desk.leadership, desk.config, desk.now)
    with desk.database.read() as tx:
        assert listings.backlogs(tx) == []
    assert desk.wait(86_400) == [("resolved", "gate")]


def test_a_silence_keeps_back_what_is_already_queued(desk):
    desk.refuses = lambda message: True
    desk.score(0.5, "gate")
    desk.wait()
    desk.score(0.5, "yard")
    desk.silence(3600)
    desk.refuses = lambda message: False
    desk.score(0.0, "gate")
    assert desk.wait(600) == []
    desk.silence(0)
    assert sorted(desk.wait()) == [("firing", "yard"), ("resolved", "gate")]


def test_a_silence_of_one_segment_leaves_the_others(desk):
    desk.score(0.5, "gate")
    desk.wait()
    desk.silence(3600, "gate")
    desk.silence(3600, "dock")
    desk.score(0.5, "yard", "dock")
    assert desk.wait(60) == [("firing", "yard")]
    remind(desk.leadership, desk, desk.config.notifiers["hook"], [desk.stream], desk.now)
    assert desk.reminded == ["yard"]
    assert desk.wait(3600) == [("firing", "dock")]


def test_one_segment_cannot_be_lifted_from_the_silence_of_all(desk):
    desk.silence(3600)
    with pytest.raises(Conflict, match="every segment"):
        desk.silence(0, "gate")


def test_a_released_silence_covers_every_segment_and_leaves_room_for_others(database_url):
    with closing(Database(database_url)) as database, database.write() as tx:
        command.upgrade(alembic_config(tx), "0001")
        released = sa.Table("silences", sa.MetaData(), autoload_with=tx)
        tx.execute(released.insert().values(stream=STREAM, rule="high-drift", until=at(60)))
    with closing(open_database(database_url)) as database:
        desk = Desk(database)
        desk.silence(3600, "gate")
        desk.score(0.5, "gate", "yard")
        assert (desk.wait(), desk.wait(60)) == ([], [("firing", "yard")])
