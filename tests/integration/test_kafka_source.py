import multiprocessing
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.net.transport import KafkaSSLTransport

from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import BadRecord, Cause, ConfigError, Unavailable
from monitor.domain.records import Cursor, Gap, Position
from monitor.sources.kafka.consumer import Consumer
from monitor.sources.opening import check_source, open_archive, open_source
from monitor.sources.senders import open_sender
from tests.sources.worker import Worker
from tests.support.processes import free_port, wait_until

DEFAULTS = DecodeSettings()


def settings_of(kafka, topic, **keys):
    keys = {"bootstrap_servers": kafka.servers} | keys
    return KafkaSourceSettings(type="kafka", topic=topic, **keys)


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def produce(kafka, topic, values, *, partition=0, times=None, **options):
    with closing(KafkaProducer(bootstrap_servers=kafka.servers, **options)) as producer:
        for index, value in enumerate(values):
            stamp = times and int(1000 * times[index].timestamp())
            sent = producer.send(topic, value, partition=partition, timestamp_ms=stamp)
        sent.get(30)


def delete_records(kafka, topic, before):
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): before})


@pytest.fixture
def topic(kafka):
    return kafka.create_topic()


@pytest.fixture
def worker(kafka):
    with ExitStack() as sources:

        def start(topic, cursors=None, *, stream=None, decoding=DEFAULTS, **keys):
            settings = settings_of(kafka, topic, **keys)
            source = open_source(stream or topic, settings, decoding, lambda: True)
            return Worker(sources.enter_context(closing(source)), cursors)

        yield start


def test_reads_every_codec_in_order(kafka, topic, worker):
    codecs = [None, "gzip", "snappy", "lz4", "zstd"]
    values = [str(codec).encode() * 1000 for codec in codecs]
    for codec, value in zip(codecs, values, strict=True):
        produce(kafka, topic, [value], compression_type=codec)

    reader = worker(topic).drain()

    assert reader.values == values
    assert [record.position for record in reader.records] == [Position(0, n) for n in range(5)]


def test_the_stored_position_wins_over_the_committed_one(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 10))
    worker(topic).drain().source.close()
    with kafka.admin() as admin:
        group = f"drift-monitor.{topic}"
        assert admin.list_group_offsets(group)[group][TopicPartition(topic, 0)].offset == 10

    reader = worker(topic, {0: Cursor(7)}).drain()
    assert reader.values == numbered(7, 10)

    reader.source.seek(0, Cursor(4))
    assert reader.drain().values[3:] == numbered(4, 10)


def test_streams_on_one_topic_each_see_everything(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 3))
    first, second = worker(topic, stream=f"a{topic}"), worker(topic, stream=f"b{topic}")
    assert first.drain().values == second.drain().values == numbered(0, 3)


def test_latest_keeps_what_arrives_during_a_restart(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 3))
    first = worker(topic, start="latest").drain()
    first.source.close()
    produce(kafka, topic, numbered(3, 5))

    assert first.values == []
    assert worker(topic, first.cursors, start="latest").drain().values == numbered(3, 5)


def test_an_empty_topic_drains_and_has_no_lag(kafka, worker):
    assert worker(kafka.create_topic(partitions=3)).drain().lag == {0: 0, 1: 0, 2: 0}


def test_lag_counts_unread_records(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 50))
    reader = worker(topic)
    reader.run_until(lambda: reader.records)
    assert reader.lag == {0: 50 - len(reader.records)} != {0: 0}
    reader.run_until(lambda: reader.lag == {0: 0})
    assert len(reader.records) == 50


def test_retention_makes_a_gap_only_past_a_stored_position(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 10))
    delete_records(kafka, topic, before=6)

    behind = worker(topic, {0: Cursor(2)}).drain()
    new = worker(topic, stream=f"new{topic}").drain()

    assert (behind.gaps, behind.values) == ([Gap(0, 2, 6)], numbered(6, 10))
    assert (new.gaps, new.values) == ([], numbered(6, 10))


def test_retention_overtakes_a_running_reader(kafka, topic, worker):
    reader = worker(topic).drain()
    produce(kafka, topic, [b"first"])
    reader.run_until(lambda: reader.records)
    time.sleep(0.5)  # the fetch that was waiting at the broker comes back empty
    produce(kafka, topic, numbered(1, 10))
    delete_records(kafka, topic, before=8)

    reader.run_until(lambda: len(reader.records) == 3)

    assert (reader.gaps, reader.values[1:]) == ([Gap(0, 1, 8)], numbered(8, 10))


def test_transactions_leave_no_stall_and_no_gap(kafka, topic, worker):
    with closing(
        KafkaProducer(bootstrap_servers=kafka.servers, transactional_id=topic)
    ) as producer:
        producer.init_transactions()
        for value, end in (
            (b"kept", producer.commit_transaction),
            (b"no", producer.abort_transaction),
        ):
            producer.begin_transaction()
            producer.send(topic, value).get(30)
            end()
    settings = settings_of(kafka, topic)
    wait_until(lambda: "about 4 records" in check_source(settings), "both markers")

    reader = worker(topic).drain()
    reader.source.close()
    assert reader.values == [b"kept"]
    with closing(open_archive(settings, DEFAULTS)) as archive:
        assert archive.newest_time() == reader.records[0].time

    delete_records(kafka, topic, before=4)
    assert worker(topic, reader.cursors).drain().gaps == []


def test_a_recreated_topic_is_read_from_its_beginning(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 10))
    reader = worker(topic).drain()
    with kafka.admin() as admin:
        admin.delete_topics([topic])
    kafka.create_topic(topic)
    produce(kafka, topic, [b"new"])

    survive(reader, lambda: b"new" in reader.values)

    assert (reader.values[10:], reader.cursors, reader.gaps) == ([b"new"], {0: Cursor(1)}, [])


def survive(reader, condition):
    def step():
        try:
            reader.step()
        except Unavailable:
            return False
        return condition()

    wait_until(step, "the reader to recover", timeout=90)


def test_two_members_share_partitions_and_hand_them_back(kafka, worker):
    topic, cursors = kafka.create_topic(partitions=2), {}
    first, second = worker(topic, cursors, session_timeout="5m").drain(), worker(topic, cursors)
    assert first.owned == {0, 1}

    def shared():
        return sorted(map(sorted, (first.owned, second.owned))) == [[0], [1]]

    # A rebalance may take several rounds, and each needs both members to be polling.
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda member: member.run_until(shared), (first, second)))
    for partition in (0, 1):
        produce(kafka, topic, [b"%d" % partition], partition=partition)
    for member in (first, second):
        member.run_until(lambda member=member: member.records)
    assert sorted(first.values + second.values) == [b"0", b"1"]

    first.source.close()
    for partition in (0, 1):
        produce(kafka, topic, [b"later"], partition=partition)
    second.run_until(lambda: len(second.records) == 3)
    assert second.values[1:] == [b"later", b"later"]


def test_an_added_partition_is_read_from_its_beginning(kafka, topic, worker):
    reader = worker(topic, start="latest").drain()
    with kafka.admin() as admin:
        admin.create_partitions({topic: 2})
    wait_until(lambda: "2 partitions" in check_source(settings_of(kafka, topic)), "the partition")
    produce(kafka, topic, [b"added"], partition=1)

    # These polls are too short for a join to fit in one.
    wait_until(lambda: reader.step(timeout=0.001) and 1 in reader.owned, "the rebalance")
    reader.run_until(lambda: reader.records)

    assert reader.values == [b"added"]


def test_a_partition_added_after_a_reconnection_is_read(kafka, topic, worker):
    reader = worker(topic).drain()
    reader.source._disconnect(leave_group=False)  # as after an outage
    produce(kafka, topic, [b"back"])
    reader.run_until(lambda: reader.records)
    with kafka.admin() as admin:
        admin.create_partitions({topic: 2})
    wait_until(lambda: "2 partitions" in check_source(settings_of(kafka, topic)), "the partition")
    produce(kafka, topic, [b"added"], partition=1)

    wait_until(lambda: reader.step() and len(reader.records) == 2, "the record", timeout=45)

    assert reader.values == [b"back", b"added"]


def _join_and_hang(settings, joined):
    Worker(open_source(settings.topic, settings, DEFAULTS, lambda: True)).drain()
    joined.set()
    time.sleep(600)


def test_a_restart_does_not_wait_for_the_killed_members_session(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 3))
    context = multiprocessing.get_context("fork")
    joined, settings = context.Event(), settings_of(kafka, topic, session_timeout="5m")
    killed = context.Process(target=_join_and_hang, args=(settings, joined))
    killed.start()
    try:
        assert joined.wait(60)
    finally:
        killed.kill()
        killed.join()

    assert worker(topic, session_timeout="5m").drain().values == numbered(0, 3)


@pytest.mark.parametrize(("secure", "mebibytes"), [(True, 2), (False, 64)])
def test_scram_over_tls_and_the_largest_record(kafka, topic, worker, secure, mebibytes):
    value, keys = random.Random(0).randbytes(1 << 20) * mebibytes, kafka.secure if secure else {}
    with closing(open_sender(settings_of(kafka, topic, **keys), DEFAULTS)) as sender:
        sender.send(value, name="large.npy", segment="Tür 1", id="r-1")
        sender.flush()

    (record,) = worker(topic, **keys).drain().records

    assert record.value == value
    assert record.headers == {"segment": "Tür 1".encode(), "id": b"r-1"}


def test_bad_records_cost_only_themselves(kafka, topic, worker):
    class Latin1(str):
        def encode(self, *arguments):
            return super().encode("latin-1")

    future = datetime.now(UTC) + timedelta(minutes=30)
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        producer.send(topic, bytes(2000)).get(30)
        producer.send(topic, None, key=b"tombstone").get(30)
        producer.send(topic, b"x", headers=[(Latin1("é"), b"")]).get(30)
        producer.send(topic, b"good", timestamp_ms=int(1000 * future.timestamp())).get(30)

    reader = worker(topic, decoding=DecodeSettings(max_size=1024)).drain()

    causes = [record.fault and record.fault[0] for record in reader.records]
    assert causes == [Cause.OVERSIZED, None, Cause.MALFORMED, None]
    assert reader.values == [b"", b"", b"", b"good"]
    assert reader.records[-1].time <= datetime.now(UTC)


@pytest.mark.slow
def test_send_names_the_brokers_size_limit(kafka):
    topic = kafka.create_topic(config={"max.message.bytes": "1000"})
    with closing(open_sender(settings_of(kafka, topic), DEFAULTS)) as sender:
        sender.send(bytes(20_000), name="large.npy")
        with pytest.raises(BadRecord, match=r"large\.npy.*max\.message\.bytes"):
            wait_until(lambda: sender.send(b"x", name="small.npy"), "the refusal", interval=0.02)


def test_archive_reads_what_is_left_over_one_connection(kafka, topic, monkeypatch):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    times = [start + timedelta(seconds=number) for number in range(100)]
    produce(kafka, topic, numbered(0, 100), times=times)
    delete_records(kafka, topic, before=5)
    archive = open_archive(settings_of(kafka, topic), DEFAULTS)
    monkeypatch.setattr("monitor.sources.kafka.archive.Consumer", made := Mock(wraps=Consumer))

    wanted = [Position(0, offset) for offset in (2, 6, 8, 90, 100)] + [Position(7, 0)]
    assert [record.value for record in archive.read(wanted)] == [b"6", b"8", b"90"]
    assert [record.value for record in archive.between(times[20], times[23])] == numbered(20, 23)
    assert [record.value for record in archive.between(None, None)] == numbered(5, 100)
    assert list(archive.between(times[-1] + timedelta(seconds=1), None)) == []
    assert archive.newest_time() == times[-1]
    assert [record.value for record in archive.read([Position(0, 7)])] == [b"7"]
    archive.close()
    assert made.call_count == 1


def test_check_says_what_is_wrong(kafka, topic):
    threads, secure = threading.active_count(), kafka.secure
    wrong_password = secure | {"sasl": secure["sasl"] | {"password": "not-this-one"}}
    assert check_source(settings_of(kafka, topic, **secure)) == (
        f"Kafka topic {topic}, 1 partition, about 0 records"
    )
    for keys, error, message in [
        (wrong_password, ConfigError, "refused the login"),
        (secure | {"tls": True}, ConfigError, "certificate is not trusted"),
        (secure | {"tls": {"ca_file": "absent.pem"}}, ConfigError, "cannot read .*absent.pem"),
        (secure | {"tls": None}, Unavailable, "do tls and sasl match"),
        ({"tls": True}, Unavailable, "speak TLS"),
        ({"bootstrap_servers": f"127.0.0.1:{free_port()}"}, Unavailable, "Connection refused"),
    ]:
        with pytest.raises(error, match=message) as raised:
            check_source(settings_of(kafka, topic, **keys))
        assert "not-this-one" not in str(raised.value)
    with pytest.raises(ConfigError, match="no topic absent"):
        check_source(settings_of(kafka, "absent"))
    assert threading.active_count() <= threads


def test_a_refusal_that_arrives_with_the_hang_up_is_reported(kafka, topic, monkeypatch):
    receive = KafkaSSLTransport._sock_recv

    def late(transport):
        time.sleep(0.1)
        return receive(transport)

    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", late)
    keys = kafka.secure | {"sasl": kafka.secure["sasl"] | {"password": "not-this-one"}}
    with pytest.raises(ConfigError, match="refused the login"):
        check_source(settings_of(kafka, topic, **keys))


def test_a_broker_restart_is_an_outage_and_loses_nothing(kafka, topic, worker):
    produce(kafka, topic, numbered(0, 3))
    reader = worker(topic).drain()
    sender = open_sender(settings_of(kafka, kafka.create_topic()), DEFAULTS)
    sender.send(b"delivered", name="a.npy")
    sender.flush()
    kafka.stop()
    try:
        sender.send(b"stuck", name="b.npy")
        sender.close()
        reader.lag.clear()
        with pytest.raises(Unavailable):
            reader.run_until(lambda: False)
        with pytest.raises(Unavailable, match="Connection refused"):
            reader.step()
        assert reader.lag == {}
        reader.source.commit({0: 3})
    finally:
        kafka.start()
    produce(kafka, topic, numbered(3, 6))

    survive(reader, lambda: len(reader.records) >= 6)

    assert reader.values == numbered(0, 6)
