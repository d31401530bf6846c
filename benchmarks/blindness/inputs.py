"""Faults of the source and of its records."""

import itertools
import json
import signal
import time
from contextlib import closing

import numpy as np
from kafka import KafkaConsumer, KafkaProducer

from benchmarks.blindness.case import GREEN, HEALS, way
from tests.support.http_stub import HttpStub
from tests.support.kafka import Kafka
from tests.support.records import npy, npz
from tests.support.site import WINDOW, images


def _source(kafka, topic):
    return {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": topic, "group": topic}


def _send(kafka, topic, records):
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        for _ in range(records):
            producer.send(topic, npy(images().inputs)).get(timeout=60)


def _on_topic(case, kafka, partitions=1):
    topic = kafka.create_topic(partitions=partitions)
    site = case.site(source=_source(kafka, topic))
    _send(kafka, topic, 3)
    case.start(site).wait_for(lambda: case.samples() == 3 * WINDOW, "the first records")
    return site, topic


def _on_objects(case, answer):
    """Returns the object store, and a function that sends a reference to it."""
    store = case.enter_context(HttpStub(lambda _: (200, npy(images().inputs))))
    site = case.site(records={"objects": {"allow": [f"{store.url}/"]}})
    numbers = itertools.count()

    def refer():
        name = next(numbers)
        site.put(json.dumps({"uri": f"{store.url}/{name}.npy"}).encode(), name=f"{name}.json")

    refer()
    case.start(site).wait_for(case.samples, "the first object")
    working, store.answer = store.answer, answer
    case.repeat(refer, 1)
    yield
    store.answer = working


@way("A folder gets no files", GREEN)
def idle_folder(case):
    case.start(case.site())
    yield


@way("A topic gets no more records", GREEN)
def idle_topic(case):
    _on_topic(case, case.kafka)
    yield


@way("40 cameras each send an image every 4 s, so no window fills yet", GREEN)
def slow_cameras(case):
    case.start(site := case.site())
    cameras = itertools.cycle(range(40))
    case.repeat(lambda: site.put(images(count=1).inputs, segment=f"c{next(cameras)}"), 0.1)
    yield


@way("The folder is taken away", "worker_failing")
def lost_folder(case):
    case.start(site := case.site())
    aside = site.spool.rename(site.folder / "aside")
    yield
    aside.rename(site.spool)


@way("Every record is malformed", "nothing_scored")
def bad_records(case):
    case.start(site := case.site())
    stop = case.repeat(lambda: site.put(b"junk"), 1)
    yield
    stop()
    site.feed("clean", 1)


@way("1,000 images arrive in 100 subfolders", "nothing_judged")
def uploads(case):
    daemon = case.start(site := case.site(window={}))
    for upload in range(100):
        site.put(images("night", 10).inputs, segment=f"upload-{upload}")
    yield
    daemon.stop()
    site.configure(records={"segment": "none"})
    site.feed("clean", 40)
    site.start(ready=False)


@way("The busiest camera's clock is two hours slow, and its images shift", HEALS)
def slow_clock(case):
    case.start(site := case.site())
    site.feed("clean", 1, segment="yard")
    for number in range(14):
        site.put(images("night", seed=number).inputs, segment="gate", at=time.time() - 7200)
    yield lambda: case.active_model() == "night"


@way("A small file holds 2,000,000 one-pixel images", HEALS)
def tiny_images(case):
    case.start(site := case.site())
    site.put(npz(compressed=True, inputs=np.zeros((2_000_000, 1, 1, 1), np.uint8)), name="tiny.npz")
    site.feed("clean", 1)
    yield lambda: case.samples() == WINDOW


@way("The object store's token expires", "worker_failing")
def expired_token(case):
    refusal = b"<Error><Code>ExpiredToken</Code></Error>"
    yield from _on_objects(case, lambda _: (400, refusal))


@way("The object store answers 403 to everything, with no reason", "nothing_scored")
def forbidden_objects(case):
    yield from _on_objects(case, lambda _: (403,))


@way("The object store trickles bytes", "stalled", later=("worker_failing",))
def trickle(case):
    def drip():
        for _ in range(100):
            time.sleep(1)
            yield b"x"

    yield from _on_objects(case, lambda _: (200, drip()))


@way("The stream is moved to a topic with fewer partitions", HEALS)
def other_topic(case):
    site, _ = _on_topic(case, case.kafka, partitions=3)
    site.processes[-1].stop()
    topic = case.kafka.create_topic()
    _send(case.kafka, topic, 5)
    site.configure(source=_source(case.kafka, topic))
    site.start()
    yield lambda: case.samples() == 8 * WINDOW


@way("The topic is deleted", "worker_failing")
def deleted_topic(case):
    _, topic = _on_topic(case, case.kafka)
    with case.kafka.admin() as admin:
        admin.delete_topics([topic])
    yield
    case.kafka.create_topic(topic)


@way("Another program joins the consumer group", "unread")
def foreign_consumer(case):
    _, topic = _on_topic(case, case.kafka, partitions=2)
    options = {"bootstrap_servers": case.kafka.servers, "enable_auto_commit": False}
    consumer = case.enter_context(closing(KafkaConsumer(topic, group_id=topic, **options)))
    while not consumer.assignment():
        consumer.poll(timeout_ms=5000)
    stop = case.repeat(lambda: consumer.poll(timeout_ms=500), 0)
    yield
    stop()
    consumer.close()


@way("The broker freezes", "worker_failing")
def frozen_broker(case):
    _on_topic(case, kafka := case.enter_context(Kafka()))
    kafka.signal(signal.SIGSTOP)
    yield
    kafka.signal(signal.SIGCONT)
