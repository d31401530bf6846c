"""The judgement of a stream's health, on facts and times that are passed in."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import pytest

from monitor.controller.alerting.health import alert_summary
from monitor.domain.health import LoopKind, LoopReport, ReplicaReport
from monitor.health import blind_rules
from monitor.health.backlog import BacklogTrend
from monitor.health.judgement import Fleet, StreamFacts, describe, judge
from monitor.health.pulses import Health
from monitor.health.stranded import stranded
from monitor.store.health.coverage import UnjudgedSegment
from monitor.store.health.replicas import LiveReplica
from monitor.store.health.vitals import DifferingTarget, PartitionVitals, Reverting, Undelivered
from monitor.store.leases import Holder
from monitor.telemetry import pulse
from tests.support.history import STREAM, at, config_of

NOW, LONG_AGO = at(1000), at(900)
WORKER = LoopReport(STREAM, LoopKind.INPUTS, STREAM, partitions=(0,))
STANDBY = replace(WORKER, partitions=())
BROKEN = replace(WORKER, error="no broker", failing_since=LONG_AGO)
HUNG_JOB = LoopReport("decide cameras", LoopKind.JOB, STREAM, silent_since=LONG_AGO)
READ = PartitionVitals(0, at(995), at(100), at(100), 0, None, None)
UNTOUCHED = READ._replace(lag_at=LONG_AGO)
REJECTING = READ._replace(
    last_read_at=at(990), unscored=5, unscored_since=LONG_AGO, unscored_cause="malformed"
)


def replica(*loops, host="a", up_since=0):
    destinations = ("notify:hook", f"publish:{STREAM}")
    report = ReplicaReport(at(up_since), timedelta(seconds=30), loops, destinations)
    return LiveReplica(Holder(host, 1, 0), report)


def health(*replicas, partitions=(READ,), **facts):
    """The first replica is the controller."""
    replicas = replicas or [replica(WORKER)]
    return judge(StreamFacts(STREAM, partitions, **facts), Fleet(replicas, replicas[0].holder), NOW)


FAILING = {
    "no_daemon: the one on b is dead": judge(StreamFacts(STREAM), Fleet([], None, None, "b"), NOW),
    "no_daemon: has this stream": health(replica(replace(WORKER, stream="other"))),
    "no_controller: lease": judge(StreamFacts(STREAM, [READ]), Fleet([replica(WORKER)], None), NOW),
    "worker_failing: no broker": health(replica(BROKEN)),
    "worker_failing: on b": health(
        replica(STANDBY), replica(BROKEN, host="b"), partitions=[UNTOUCHED]
    ),
    "worker_failing: for labels": health(replica(WORKER, replace(BROKEN, kind=LoopKind.LABELS))),
    "stalled: the worker": health(replica(replace(WORKER, silent_since=LONG_AGO))),
    "stalled: decide cameras": health(replica(WORKER, HUNG_JOB)),
    "job_failing: retention": health(
        replica(WORKER, LoopReport("retention", LoopKind.JOB, failing_since=LONG_AGO))
    ),
    "unread: partition 1": health(partitions=[READ, UNTOUCHED._replace(partition=1)]),
    "unread: another consumer": health(replica(STANDBY), partitions=[]),
    "unread: stores no progress": health(partitions=[UNTOUCHED]),
    "falling_behind: faster": health(replica(replace(WORKER, behind_since=LONG_AGO))),
    "nothing_scored: malformed": health(partitions=[REJECTING]),
    "nothing_judged: windows wait": health(waiting_since=LONG_AGO),
    "undelivered: 500": health(undelivered=[Undelivered("notify:hook", LONG_AGO, "500")]),
    "swap_not_served: 500": health(undelivered=[Undelivered("publish:cameras", LONG_AGO, "500")]),
    "swap_not_served: back on day": health(reverting=[Reverting(1, "day", "night", LONG_AGO)]),
    "target_differs: serves day": health(differing_target=DifferingTarget("serves day", at(999))),
}
HEALTHY = {
    "idle": health(),
    "a standby is broken": health(replica(WORKER), replica(BROKEN, host="b")),
    "a former controller's job hangs": health(
        replica(WORKER), replica(STANDBY, HUNG_JOB, host="b")
    ),
    "another stream's job hangs": health(replica(WORKER, replace(HUNG_JOB, stream="other"))),
    "a few bad records": health(partitions=[REJECTING._replace(unscored=4)]),
    "a window is on its way": health(waiting_since=at(999)),
    "a removed notifier": health(undelivered=[Undelivered("notify:gone", LONG_AGO, "500")]),
}


@pytest.mark.parametrize("case", FAILING)
def test_a_stream_that_is_not_watched_fails_with_the_cause(case):
    cause, words = case.split(": ")
    found = FAILING[case]
    assert (found.state, [problem.cause for problem in found.problems]) == ("failing", [cause])
    assert words in describe(found.problems)


@pytest.mark.parametrize("case", HEALTHY)
def test_a_stream_that_is_watched_has_no_problem(case):
    assert HEALTHY[case].problems == ()


def test_a_restart_neither_fires_the_alert_nor_passes_for_a_cure():
    restarted = health(replica(BROKEN, up_since=990))
    assert (restarted.state, alert_summary(restarted)) == ("warning", None)
    assert "no broker" in alert_summary(health(replica(BROKEN)))
    assert alert_summary(health()) == ""


@pytest.mark.parametrize(
    ("read", "lags", "is_behind"),
    [
        (10, [50, 100, 150], True),
        (10, [500, 490, 480], False),
        (100, [20, 30, 40], False),
        (10, [100, 150, 200, 195], True),
        (10, [100, 150, 0], False),
        (100, [500, 4900, 4800], False),
    ],
    ids=["growing", "shrinking", "busy", "a dip", "caught up", "a burst that took a moment"],
)
def test_only_a_backlog_that_is_neither_cleared_nor_shrinking_counts(read, lags, is_behind):
    trend = BacklogTrend()
    for check, lag in enumerate(lags):
        trend.note(read, lag, at(10 * check), timedelta(seconds=10))
    assert (trend.behind_since is not None) is is_behind


@pytest.mark.parametrize(
    ("count", "samples", "silent", "sent_for", "is_stranded"),
    [
        (100, 10, 11, 0, True),
        (3, 100, 11, 0, True),
        (100, 10, 1, 0, False),
        (100, 10, 59, 540, False),
        (25, 10, 11, 0, False),
        (100, 128, 11, 0, False),
        (1000, 1, 59, 0, False),
        (1000, 1, 601, 0, True),
    ],
    ids=[
        *("uploads", "large uploads", "arriving", "slow cameras", "too few", "judged at max_age"),
        *("first frames", "uploads of one image"),
    ],
)
def test_samples_are_stranded_once_their_segments_end(
    count, samples, silent, sent_for, is_stranded
):
    segment = UnjudgedSegment(samples, at(1000 - silent), timedelta(seconds=sent_for))
    assert bool(stranded([segment] * count, 128, NOW)) is is_stranded


def test_a_replica_leaves_the_service_only_for_one_that_can_do_more():
    mine = Health(timedelta(minutes=5))
    first, second = (mine.watch(name, LoopKind.INPUTS, name) for name in (STREAM, "other"))
    assert set(mine.unshared_problems()) == {STREAM, "other"}, "they are starting"
    first.note("no broker")
    second.note(None)
    other = replace(WORKER, name="other")
    for loops, blamed in [
        ((BROKEN, other), {}),
        ((WORKER, replace(BROKEN, name="other")), {}),
        ((WORKER, other), {STREAM: "no broker"}),
    ]:
        mine.note_peers([replica(*loops).report], timedelta(minutes=1))
        assert (mine.unshared_problems(), mine.problems()) == (blamed, {STREAM: "no broker"})
    mine.note_peers([replica(WORKER, other).report], timedelta(0))
    assert mine.unshared_problems() == {}, "the other may be gone"


def test_a_long_wait_for_a_model_warns_and_fails_only_after_its_limit(monkeypatch):
    def after(seconds):
        now[0] = at(1000 + seconds).timestamp()
        mine = replica(WORKER, *loops.reports())
        read = READ._replace(lag_at=at(1000 + seconds))
        return judge(StreamFacts(STREAM, [read]), Fleet([mine], mine.holder), at(1000 + seconds))

    now, loops = [NOW.timestamp()], Health(timedelta(minutes=5))
    monkeypatch.setattr(pulse, "time", Mock(monotonic=lambda: now[0], time=lambda: now[0]))
    with (
        loops.watch("decide cameras", stream=STREAM).turn(),
        pulse.waiting_for("model night to load", timedelta(seconds=45)),
    ):
        assert [after(s).state for s in (10, 20, 44, 76)] == ["ok", "warning", "warning", "failing"]
        assert "waiting for model night to load" in describe(after(20).problems)


@pytest.mark.parametrize(("last_read", "state"), [(102, "ok"), (990, "failing")])
def test_the_responses_that_end_a_burst_are_no_problem_but_responses_alone_are(last_read, state):
    responses = READ._replace(last_read_at=at(last_read), unscored=8, unscored_since=at(101))
    assert health(partitions=[responses]).state == state


def test_a_slow_start_is_a_warning_for_two_minutes():
    starting = replace(STANDBY, starting=True)
    found = [health(replica(starting, up_since=since)).state for since in (940, 870)]
    assert found == ["warning", "failing"]


def test_an_empty_scene_does_not_make_a_rule_on_the_score_of_objects_blind():
    rules = [{"name": name, "signal": name, "below": 0.5} for name in ("objects", "object_score")]
    settings = config_of(stream={"rules": rules}).streams[STREAM]
    assert [rule.name for rule in blind_rules.expecting_every_window(settings)] == ["objects"]
