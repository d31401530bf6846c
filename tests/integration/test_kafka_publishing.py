"""Swaps and notifications through a real broker, and a follower at the other end."""

import json
import signal
import threading
import uuid
from contextlib import closing
from itertools import islice

import pytest
import torch
from kafka import KafkaConsumer, KafkaProducer
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
)
from structlog.testing import capture_logs

from monitor.domain.errors import Refused, Unavailable
from monitor.follower import Follower
from monitor.models.version import version_of
from tests.support.kafka import USERNAME
from tests.support.outgoing import activation, fleet, message, publisher, receiver, route
from tests.support.processes import free_port, wait_until

MODULES = {name: torch.nn.Linear(1, size) for size, name in enumerate(["day", "night", "fog"], 1)}


def swap(name, generation, **changes):
    return activation(name, generation, version=version_of(MODULES[name]), **changes)


def follow(settings):
    def load(swap):
        return MODULES[swap.model]

    return Follower("cameras", settings, load, initial=MODULES["day"], interval=0.1)


def first_record(kafka, topic):
    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000}
    with closing(KafkaConsumer(topic, bootstrap_servers=kafka.servers, **options)) as consumer:
        return next(consumer)


@pytest.fixture
def settings(kafka):
    return {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": f"t-{uuid.uuid4()}"}


def test_a_missing_topic_is_created_compacted_and_keyed_by_stream(kafka, settings):
    topic = settings["topic"]
    with follow(settings) as follower:  # it is there first, and must not create the topic
        assert follower.error is None
        assert publisher(**settings).published("cameras") is None
        publisher(**settings | kafka.secure).publish(swap("night", 2))
        wait_until(lambda: follower.current.activation == swap("night", 2), "the switch")
    record = first_record(kafka, topic)
    assert (record.key, json.loads(record.value)["model"]) == (b"cameras", "night")
    with kafka.admin() as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", topic)], config_filter="all")
    assert configs["topic"][topic]["cleanup.policy"]["value"] == "compact"


def test_a_new_follower_takes_its_streams_highest_generation(kafka, settings):
    kafka.create_topic(settings["topic"], partitions=3)
    swaps = publisher(**settings)
    with capture_logs() as logs:
        for each in (swap("night", 3), swap("fog", 2), swap("fog", 9, stream="docks")):
            swaps.publish(each)
    assert "set its cleanup.policy to compact" in logs[0]["event"]
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        for value in (b"not JSON", None):
            producer.send(settings["topic"], value, b"cameras").get(60)

    assert swaps.published("cameras") == swap("night", 3)
    assert swaps.published("gates") is None
    with follow(settings) as follower:
        assert follower.current.module is MODULES["night"]
        swaps.publish(swap("day", 4))
        wait_until(lambda: follower.current.module is MODULES["day"], "the switch")


def test_a_fleets_swap_comes_in_parts_beside_a_head_that_the_first_release_reads(kafka, settings):
    cameras = [f"{name}-{'x' * 100}" for name in fleet()]
    own = route("fog", *cameras, version=version_of(MODULES["fog"]))
    kafka.create_topic(settings["topic"], partitions=3)
    swaps = publisher(**settings)
    for generation, default in enumerate(["day", "night"], 1):
        swaps.publish(latest := swap(default, generation, exceptions=(own,)))
        assert swaps.published("cameras") == latest
    with follow(settings) as follower:
        assert follower.for_segment(cameras[-1]).module is MODULES["fog"]
        assert follower.for_segment("till").module is MODULES["night"]
        swaps.publish(swap("day", 3))
        wait_until(lambda: follower.for_segment(cameras[-1]).module is MODULES["day"], "home")

    options = {"bootstrap_servers": kafka.servers, "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(settings["topic"], consumer_timeout_ms=60_000, **options)) as topic:
        heads = list(islice((record.value for record in topic if record.key == b"cameras"), 3))
    assert [json.loads(head)["model"] for head in heads] == ["day", "night", "day"]
    assert max(map(len, heads)) < 1 << 16


def test_a_user_who_may_only_write_publishes_and_is_refused_a_reading(kafka, settings):
    topic = ResourcePattern(ResourceType.TOPIC, kafka.create_topic(settings["topic"]))
    with kafka.admin() as admin:
        rule = ACL(f"User:{USERNAME}", "*", ACLOperation.WRITE, ACLPermissionType.ALLOW, topic)
        admin.create_acls([rule])
    swaps = publisher(**settings | kafka.secure)
    swaps.publish(swap("night", 2))
    with pytest.raises(Refused, match="may not read"):
        swaps.published("cameras")
    assert publisher(**settings).published("cameras") == swap("night", 2)


def test_a_notification_is_a_record(kafka, settings):
    kafka.create_topic(settings["topic"])
    with closing(receiver(**settings)) as topic:
        topic.send(message())
    record = first_record(kafka, settings["topic"])
    assert record.key == b"cameras"
    assert dict(record.headers) == {"id": b"m-1", "type": b"alert.firing"}
    assert json.loads(record.value)["data"]["rule"] == "high-drift"


def test_a_broker_that_freezes_costs_one_attempt_and_no_thread(kafka, settings):
    kafka.create_topic(settings["topic"])
    before = set(threading.enumerate())
    with closing(receiver(**settings, timeout="5s")) as topic:
        topic.send(message())
        kafka._process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(Unavailable, match="does not answer"):
                topic.send(message())
            wait_until(lambda: set(threading.enumerate()) <= before, "the producer's thread to end")
        finally:
            kafka._process.send_signal(signal.SIGCONT)
        topic.send(message())


def test_a_refused_login_is_retried_and_does_not_show_the_password(kafka, settings):
    sasl = kafka.secure["sasl"] | {"password": "wrong-s3cret"}
    with pytest.raises(Unavailable, match="refused the login") as failure:
        receiver(**settings | kafka.secure | {"sasl": sasl}).send(message())
    assert "s3cret" not in str(failure.value)


def test_a_broker_that_is_down_is_an_outage():
    settings = {"type": "kafka", "bootstrap_servers": f"127.0.0.1:{free_port()}", "topic": "a"}
    with pytest.raises(Unavailable, match="cannot reach Kafka"):
        publisher(**settings).publish(activation())
    with pytest.raises(Unavailable, match="cannot reach Kafka"):
        publisher(**settings).published("cameras")
    with pytest.raises(Unavailable, match="cannot reach Kafka"):
        receiver(**settings).send(message())
    with follow(settings) as follower:
        assert "cannot reach Kafka" in follower.error
        assert follower.current.module is MODULES["day"]
