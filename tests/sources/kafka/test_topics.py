"""Topics that are changed, recreated, missing or frozen, on a real broker."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from kafka import KafkaProducer

from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.records import Position, SourceId
from monitor.follower.feeds import open_feed
from monitor.sources import quiet
from monitor.sources.kafka import source as kafka_source
from monitor.sources.kafka.consumer import Consumer, is_same_topic
from monitor.sources.opening import check_source, open_archive, open_source
from monitor.sources.senders import open_sender
from tests.sources.rereading import readable_again
from tests.sources.worker import Worker
from tests.support.processes import wait_until
from tests.support.records import npy
from tests.support.site import images

DEFAULTS = DecodeSettings()


def keys_of(kafka, topic):
    return {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": topic}


def reading(kafka, topic):
    settings = KafkaSourceSettings(**keys_of(kafka, topic))
    return closing(open_source(topic, settings, DEFAULTS, lambda: True))


def produce(kafka, topic, values, partition=0):
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        for value in values:
            producer.send(topic, value, partition=partition).get(30)


def recreate(kafka, topic):
    with kafka.admin() as admin:
        admin.delete_topics([topic])
    kafka.create_topic(topic)


@pytest.mark.slow
def test_inputs_and_labels_start_afresh_in_a_changed_or_recreated_topic(kafka, site):
    def run(topic, labels, **keys):
        source, labels = keys_of(kafka, topic) | keys, keys_of(kafka, labels) | keys
        site.configure(source=source, labels={"source": labels}, rules=[])
        site.run()
        return site.status["samples"], len(site.json("rejections"))

    window, junk = npy(images().inputs), b"not labels"
    old, new = kafka.create_topic(partitions=2), kafka.create_topic()
    old_labels, new_labels = kafka.create_topic(), kafka.create_topic()
    produce(kafka, old, [window])
    produce(kafka, old, [window], partition=1)
    produce(kafka, old_labels, [junk])
    assert run(old, old_labels) == (2 * 64, 1)

    produce(kafka, new, 2 * [window])
    produce(kafka, new_labels, 2 * [junk])
    assert run(new, new_labels) == (4 * 64, 3)
    assert site.status["lag"] == 0, "the partition that the new topic lacks is not awaited"

    for topic, value in ((new, window), (new_labels, junk)):
        recreate(kafka, topic)
        produce(kafka, topic, 3 * [value])
    assert run(new, new_labels, start="latest") == (7 * 64, 6)
    assert readable_again(site) == [0, 0, 0, 0, 64, 64, 64]


def test_a_running_reader_delivers_nothing_of_a_recreated_topic_as_the_old_ones(kafka, monkeypatch):
    monkeypatch.setattr(kafka_source, "CHECK_EVERY_S", 3600)
    topic = kafka.create_topic()
    produce(kafka, topic, [b"old"])
    with reading(kafka, topic) as source:
        reader = Worker(source).drain()
        recreate(kafka, topic)
        produce(kafka, topic, 3 * [b"new"])

        def identified():
            with suppress(Unavailable):
                return reader.step().source

        wait_until(identified, "the new topic's assignment")
    assert reader.values == [b"old"]


def test_a_topic_is_known_by_its_cluster_and_its_id_if_it_has_one(kafka):
    settings = KafkaSourceSettings(**keys_of(kafka, kafka.create_topic()))
    with closing(Consumer(settings, 0)) as consumer, kafka.admin() as admin:
        topic, cluster = consumer.identify(), admin.describe_cluster()["cluster_id"]
    assert is_same_topic(topic, SourceId(topic.place))
    assert not is_same_topic(topic, SourceId(topic.place, "another id"))
    assert not is_same_topic(topic, SourceId(topic.place.replace(cluster, "another cluster")))


def test_only_sending_creates_a_topic(kafka):
    keys = keys_of(kafka, topic := "mistyped")
    settings = KafkaSourceSettings(**keys)
    for _ in range(2):
        with pytest.raises(ConfigError, match="no topic mistyped"):
            check_source(settings)
        with reading(kafka, topic) as source, pytest.raises(Unavailable, match="no topic"):
            source.poll(0)
        with pytest.raises(Unavailable, match="no topic"):
            open_archive(settings, DEFAULTS).newest_time()
        with closing(open_feed(keys)) as feed:
            assert feed.read("cameras") is None
    with kafka.admin() as admin:
        assert topic not in admin.list_topics()

    with closing(open_sender(settings, DEFAULTS)) as sender:
        sender.send(b"x", name="a")
        sender.flush()
    with reading(kafka, topic) as source:
        reader = Worker(source).drain()
        with kafka.admin() as admin:
            admin.delete_topics([topic])
            with pytest.raises(Unavailable, match="no topic mistyped"):
                reader.run_until(lambda: False)
            assert topic not in admin.list_topics()


@pytest.mark.parametrize(
    ("method", "limit", "problem"),
    [
        ("fetch", "FETCH_TIMEOUT_MS", "unread records in .*, but delivers none"),
        ("has_coordinator", "COORDINATOR_WAIT_S", "no coordinator that answers"),
    ],
)
def test_a_client_that_retries_for_ever_is_an_outage(kafka, monkeypatch, method, limit, problem):
    with reading(kafka, topic := kafka.create_topic()) as source:
        reader = Worker(source).drain()
        monkeypatch.setattr(Consumer, method, lambda *_: [])
        monkeypatch.setattr(kafka_source, limit, 0.1)
        produce(kafka, topic, [b"due"])
        with pytest.raises(Unavailable, match=problem):
            reader.run_until(lambda: False)
        monkeypatch.undo()
        reader.run_until(lambda: reader.values == [b"due"])


def test_a_quiet_reader_sends_long_fetches_and_still_reads_and_shares(kafka, monkeypatch):
    def note(request, **options):
        waits.extend([request.max_wait_ms] if hasattr(request, "max_wait_ms") else [])
        return send(request, **options)

    topic, waits = kafka.create_topic(partitions=2), []
    with reading(kafka, topic) as source, reading(kafka, topic) as second:
        reader = Worker(source).drain()
        manager = source._member._client._manager
        send, manager.send = manager.send, note
        monkeypatch.setattr(quiet, "QUIET_AFTER_S", 0.5)
        reader.run_until(lambda: 4000 in waits)
        produce(kafka, topic, [b"news"])
        reader.run_until(lambda: reader.values == [b"news"])
        waits.clear()
        reader.run_until(lambda: 4000 in waits)

        other = Worker(second)
        with ThreadPoolExecutor(1) as pool:
            joined = pool.submit(other.run_until, lambda: other.owned)
            reader.run_until(lambda: joined.done() and len(reader.owned) == 1)
        assert reader.owned | other.owned == {0, 1}


def test_a_frozen_broker_is_an_outage_for_every_reader(kafka):
    keys = keys_of(kafka, topic := kafka.create_topic())
    settings = KafkaSourceSettings(**keys)
    with reading(kafka, topic) as source, closing(open_feed(keys)) as feed:
        reader = Worker(source).drain()
        feed.read("cameras")
        waits = [
            lambda: reader.run_until(lambda: False),
            lambda: feed.read("cameras"),
            lambda: check_source(settings),
            lambda: list(open_archive(settings, DEFAULTS).read([Position(0, 0)])),
        ]
        with ThreadPoolExecutor(len(waits)) as pool:
            kafka.signal(signal.SIGSTOP)
            try:
                errors = [each.exception(60) for each in [pool.submit(wait) for wait in waits]]
            finally:
                kafka.signal(signal.SIGCONT)
    assert [type(error) for error in errors] == len(waits) * [Unavailable]
