"""One run: set the cluster up, apply the schedule, let it settle, and have it judged."""

import json
from contextlib import closing
from dataclasses import dataclass

from kafka import KafkaConsumer, TopicPartition

from benchmarks.chaos import checker
from benchmarks.chaos.cluster import HOSTS, Cluster
from benchmarks.chaos.outside import Peer, Producer
from benchmarks.chaos.schedule import Schedule


@dataclass
class Result:
    violations: list
    faults: dict
    failovers: list
    samples: int
    alerts: int
    swaps: int
    segment_swaps: int


def run(
    folder,
    kafka,
    postgres,
    counts,
    seed,
    *,
    per_segment,
    broken_fence=False,
    report=lambda fault: None,
):
    topic, url = kafka.create_topic(partitions=3), postgres.create_database()
    with (
        Peer() as receiver,
        Peer() as target,
        closing(Producer(kafka.servers, topic, seed)) as producer,
    ):
        cluster = Cluster(
            folder,
            url,
            kafka.servers,
            topic,
            receiver,
            target,
            per_segment=per_segment,
            broken_fence=broken_fence,
        )
        with closing(cluster):
            schedule = Schedule(cluster, kafka, postgres, topic, producer, receiver, target, seed)
            schedule.run(counts, report)
            for replica in cluster.replicas.values():
                replica.stop()
            stopped = checker.read_tables(url)
            _settle(cluster)
    tables = checker.read_tables(url)
    messages = [(request.headers["webhook-id"], request.json()) for request in receiver.requests]
    published = _published(kafka, f"{topic}-active")
    return Result(
        violations=list(
            checker.violations(
                stopped, tables, producer.ledger, messages, target.bodies(), published
            )
        ),
        faults=dict(schedule.made),
        failovers=schedule.failovers,
        samples=sum(producer.ledger.values()),
        alerts=sum(alert.fired_at is not None for alert in tables["alerts"]),
        swaps=len(tables["seen_generations"]),
        segment_swaps=sum(bool(swap.activated_at and swap.segments) for swap in tables["swaps"]),
    )


def _settle(cluster):
    """One last run closes the open windows and empties the outbox."""
    last = cluster.start(HOSTS[0], "--until-idle")
    if last.wait() != 0:
        raise RuntimeError(last.log)


def _published(kafka, topic):
    partition = TopicPartition(topic, 0)
    consumer = KafkaConsumer(bootstrap_servers=kafka.servers, auto_offset_reset="earliest")
    with closing(consumer):
        consumer.assign([partition])
        end = consumer.end_offsets([partition])[partition]
        return [json.loads(next(consumer).value) for _ in range(end)]
