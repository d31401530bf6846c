"""One replica on Kafka and PostgreSQL, with 1,000 segments, repeated swaps and reloads.

`python -m benchmarks.soak` prints a line a minute, and exits 1 if anything kept growing.
"""

import argparse
import itertools
import os
import signal
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import psycopg
from kafka import KafkaProducer

from tests.support.http_stub import HttpStub
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres
from tests.support.records import npy
from tests.support.site import RULE, Site, images

SEGMENTS = 1000
RECORDS_PER_SECOND = 50
SHIFT_SECONDS = 90
RELOAD_SECONDS = 40
TABLES = ("windows", "open_windows", "alerts", "swaps", "tracks", "outbox", "rejections")


def configure(folder, url, kafka, topic, receiver):
    brief = dict.fromkeys(("windows", "events", "rejections", "traffic"), "3m")
    source = {"type": "kafka", "bootstrap_servers": kafka.servers}
    hook = {"type": "webhook", "url": receiver.url}
    return Site(
        folder,
        {"database": url, "retention": brief, "notifiers": {"hook": hook}},
        source={**source, "topic": topic},
        window={"samples": 12},
        rules=[{**RULE, "above": 0.25, "for_windows": 1}],
        swap={
            "mode": "auto",
            "cooldown": "10s",
            "max_per_day": 1000,
            "max_samples": 256,
            "quarantine": "1s",
            "publish": {**source, "topic": f"{topic}-active"},
        },
    )


def reading(process, url):
    with psycopg.connect(url) as connection:

        def ask(query):
            return connection.execute(query).fetchone()[0]

        return {
            "memory_mib": round(process.memory_info().rss / 2**20),
            "threads": process.num_threads(),
            "descriptors": process.num_fds(),
            "swaps_made": ask("SELECT generation FROM streams"),
            "lag": ask("SELECT sum(lag) FROM partitions"),
            **{table: ask(f"SELECT count(*) FROM {table}") for table in TABLES},
            "database_mib": ask("SELECT pg_database_size(current_database())") >> 20,
        }


def soak(minutes, site, url, producer, topic):
    """Yield a reading every ten seconds."""
    values = {s: [npy(images(s, 8, seed).inputs) for seed in range(97)] for s in ("clean", "night")}
    daemon, numbers = site.start(), itertools.count()
    process, started = psutil.Process(daemon.popen.pid), time.monotonic()
    for second in range(60 * minutes):
        shift = "night" if second // SHIFT_SECONDS % 2 else "clean"
        for number in itertools.islice(numbers, RECORDS_PER_SECOND):
            value = values[shift][number % 97] if number % 499 else b"junk"
            segment = f"camera-{number % SEGMENTS}".encode()
            producer.send(topic, value, key=segment, headers=[("segment", segment)])
        if second % RELOAD_SECONDS == RELOAD_SECONDS - 1:
            daemon.signal(signal.SIGHUP)
        time.sleep(max(started + second + 1 - time.monotonic(), 0))
        if second % 10 == 5:
            yield reading(process, url)
    errors = daemon.log.count('"level": "error"')
    print(f"{daemon.log.count('reloaded')} reloads, {errors} errors, exit {daemon.stop()}")


def verdict(readings):
    """Compare the last sixth of the run with the sixth after the first, which is warm-up."""
    sixth, held = len(readings) // 6, True
    for name, allowed in (("memory_mib", 1.05), ("threads", 1.1), ("descriptors", 1.1)):
        early, late = (
            statistics.median(each[name] for each in part)
            for part in (readings[sixth : 2 * sixth], readings[-sixth:])
        )
        print(f"{name}: {early:g} after warm-up, {late:g} at the end ({late / early - 1:+.1%})")
        held &= late <= allowed * early
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    minutes = parser.parse_args().minutes
    os.environ["OMP_NUM_THREADS"] = "1"
    folder, readings = Path(tempfile.mkdtemp(prefix="soak-")), []
    print(f"The daemon's log is in {folder}")
    with Kafka() as kafka, Postgres(durable=True) as postgres, HttpStub() as receiver:
        url, topic = postgres.create_database(), kafka.create_topic(partitions=2)
        producer = KafkaProducer(bootstrap_servers=kafka.servers, linger_ms=100)
        with configure(folder, url, kafka, topic, receiver) as site, closing(producer):
            for each in soak(minutes, site, url, producer, topic):
                readings.append(each)
                if len(readings) % 6 == 0:
                    print(len(readings) // 6, *(f"{k}={v}" for k, v in each.items()), flush=True)
    sys.exit(not verdict(readings))


if __name__ == "__main__":
    main()
