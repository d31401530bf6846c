"""The main job, on the real process, Kafka and PostgreSQL."""

import json
import random
import time

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from monitor.follower import from_zoo
from monitor.models.version import version_of
from monitor.serving.file import read_swap
from tests.support.records import npy
from tests.support.site import Site, images


def kafka_source(kafka, topic, **keys):
    return {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": topic, **keys}


def send(site, shift, count):
    site.cli("send", images(shift, count).save(site.folder / "batch.npz"), "--segment", "gate")


def test_a_shift_on_a_topic_ends_in_a_published_swap(tmp_path, kafka, postgres_url):
    topic = kafka.create_topic(partitions=2)
    swap = {"mode": "auto", "publish": kafka_source(kafka, f"{topic}-active")}
    source = kafka_source(kafka, topic)
    with Site(tmp_path, {"database": postgres_url}, source=source, swap=swap) as site:
        daemon = site.start()
        send(site, "clean", 192)
        daemon.wait_for(lambda: len(site.json("history")) == 3, "the clean windows")
        assert site.json("alerts") == []
        send(site, "night", 128)
        daemon.wait_for(lambda: site.status["active_model"] == "night", "the swap")
        send(site, "night", 128)
        daemon.wait_for(lambda: site.json("alerts")[0]["state"] == "resolved", "the recovery")
        daemon.wait_for(lambda: not daemon.get("/api/v1/outbox").json()["items"], "the outbox")
        assert daemon.stop() == 0

    history = site.json("history")
    assert {window["segment"] for window in history} == {"gate"}
    assert [window["model"] for window in history] == ["day"] * 5 + ["night"] * 2
    assert [window["drift"] > 0.05 for window in history] == [0, 0, 0, 1, 1, 0, 0]
    assert history[-1]["accuracy"] > history[4]["accuracy"] + 0.15
    assert site.decisions() == [("day", "night", "active")]

    consumer = KafkaConsumer(bootstrap_servers=kafka.servers, auto_offset_reset="earliest")
    try:
        consumer.assign([TopicPartition(f"{topic}-active", 0)])
        first, published = (json.loads(next(consumer).value) for _ in range(2))
    finally:
        consumer.close()
    assert published.keys() == {"stream", "generation", "model", "version", "weights", "time"}
    assert (first["model"], first["generation"]) == ("day", 0)
    assert (published["model"], published["generation"]) == ("night", 1)
    assert published["version"] == history[-1]["model_version"]


def hang_while_adapting():
    from monitor.controller.adapting import deriver

    def adapt(*arguments):
        adapting(*arguments)
        print("adapted, and not yet stored", flush=True)
        time.sleep(600)

    adapting, deriver.adapt = deriver.adapt, adapt


@pytest.mark.slow
def test_a_served_model_is_healed_though_the_controller_dies_midway(tmp_path, kafka, postgres_url):
    topic, shared = kafka.create_topic(partitions=1), {"database": postgres_url, "lease": "2s"}
    publish = {"type": "file", "path": str(tmp_path / "active.json")}
    keys = {
        "source": kafka_source(kafka, topic, session_timeout="2s"),
        "swap": {"mode": "auto", "adapt": {"output": str(tmp_path)}, "publish": publish},
    }
    with (
        Site(tmp_path / "a", shared, **keys) as site,
        Site(tmp_path / "b", shared, **keys) as other,
    ):
        doomed = site.start(prepare=hang_while_adapting)
        doomed.wait_for(lambda: (tmp_path / "active.json").exists(), "it to be the controller")
        send(site, "fog", 192)
        doomed.wait_for(lambda: "not yet stored" in doomed.log, "the adaptation")
        heir = other.start()  # only now, or it might have claimed the task
        send(site, "fog", 64)
        doomed.wait_for(lambda: len(site.json("history")) == 4, "scoring to go on meanwhile")
        assert site.decisions() == []
        doomed.kill()
        heir.wait_for(lambda: read_swap(tmp_path / "active.json").parent == "day", "the swap")
        send(site, "fog", 128)
        heir.wait_for(lambda: len(site.json("history")) == 6, "the healed windows")
        assert heir.stop() == 0

    swap, history = read_swap(tmp_path / "active.json"), site.json("history")
    assert site.decisions() == [("day", swap.model, "active")]
    assert version_of(from_zoo(site.manifest)(swap)) == history[-1]["model_version"]
    assert history[-1]["accuracy"] > history[0]["accuracy"] + 0.2


def test_it_connects_over_scram_and_tls(tmp_path, kafka):
    source = {"type": "kafka", "topic": kafka.create_topic(), **kafka.secure}
    with Site(tmp_path, source=source) as site:
        send(site, "night", 128)
        assert site.start("--until-idle", ready=False).wait() == 0
    assert (site.status["samples"], site.status["active_model"]) == (128, "night")


def backlog():
    """Records of uneven sizes in three segments, and now and then a bad one."""
    rng = random.Random(1)
    for index in range(400):
        inputs = images(rng.choice(["clean", "night"]), rng.randint(1, 150), index).inputs
        yield rng.choice("abc"), b"junk" if index % 37 == 0 else npy(inputs)


def slow_saves():
    """Save after every group, and slowly, so that the kills land among the transactions."""
    from monitor.store import partitions
    from monitor.worker import inputs as worker

    save, worker.SAVE_SECONDS = partitions.save, 0

    def slow(*arguments):
        revision = save(*arguments)
        time.sleep(0.03)
        return revision

    partitions.save = slow


@pytest.mark.parametrize("kind", ["directory", "kafka"])
@pytest.mark.slow
def test_sigkills_change_no_window(tmp_path, request, kind):
    calm, harried = (Site(tmp_path / name, swap={"mode": "off"}) for name in ("calm", "harried"))
    if kind == "kafka":
        kafka = request.getfixturevalue("kafka")
        topic = kafka.create_topic(partitions=2)
        producer = KafkaProducer(bootstrap_servers=kafka.servers)
        for index, (segment, value) in enumerate(backlog()):
            producer.send(
                topic, value, headers=[("segment", segment.encode())], partition=index % 2
            )
        producer.close()
        for site in (calm, harried):
            site.configure(
                source=kafka_source(kafka, topic, group=site.folder.name, session_timeout="2s")
            )
        harried.configure({"database": request.getfixturevalue("postgres_url")})
    else:
        for index, (segment, value) in enumerate(backlog()):
            calm.put(value, segment=segment, at=1_600_000_000 + index)
        harried.configure(source={"type": "directory", "path": str(calm.spool)})

    calm.run()
    with harried:
        for _ in range(5):
            before = harried.status["records"]
            daemon = harried.start("--until-idle", ready=False, prepare=slow_saves)
            daemon.wait_for(lambda n=before: harried.status["records"] > n, "progress")
            daemon.kill()
        assert harried.status["records"] < 400, "every kill should meet a backlog"
        assert harried.start("--until-idle", ready=False).wait() == 0

    def stored(site):
        windows = sorted(
            site.json("history"), key=lambda w: (w["partition"], w["segment"], w["id"])
        )
        return [(w["time"], w["segment"], w["samples"]) for w in windows], windows

    (expected_shape, expected), (shape, found) = stored(calm), stored(harried)
    assert shape == expected_shape
    for window, twin in zip(found, expected, strict=True):
        assert window["layers"] == pytest.approx(twin["layers"], rel=1e-4)
    assert harried.status["rejected_records"] == calm.status["rejected_records"] == 11
