"""The real daemon between Kafka and PostgreSQL: its rate and its peak memory.

`benchmarks.speed` puts these beside scoring alone.
"""

import re
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import yaml
from kafka import KafkaProducer

from tests.support.site import Site


class Pipeline:
    """`args` are those of `timm.create_model`."""

    def __init__(self, kafka, postgres, args):
        self._kafka, self._postgres, self._args = kafka, postgres, args

    def backlog(self, value, records):
        """A new topic with that many copies of a record."""
        topic = self._kafka.create_topic()
        options = {"bootstrap_servers": self._kafka.servers, "max_request_size": 32 << 20}
        with closing(KafkaProducer(**options)) as producer:
            for _ in range(records):
                producer.send(topic, value).get(60)
        return topic

    def seconds_a_sample(self, topic, samples):
        """Between the first transaction and the last, so that start-up does not count."""
        with self._reading(topic, samples, window=256) as (_, commits):
            (start, first), (end, last) = commits[0], commits[-1]
        return (end - start) / (last - first)

    def peak_memory(self, topic, samples, window):
        with self._reading(topic, samples, window) as (pid, _):
            return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    @contextmanager
    def _reading(self, topic, samples, window):
        """Yields, once all is read, the daemon's pid and the time and samples of each commit."""
        url, group = self._postgres.create_database(), uuid.uuid4().hex
        source = {"type": "kafka", "bootstrap_servers": self._kafka.servers, "topic": topic}
        stream = {
            "source": {**source, "group": group},
            "window": {"samples": window},
            "swap": {"mode": "off"},
        }
        with (
            tempfile.TemporaryDirectory() as folder,
            Site(Path(folder), {"database": url}, **stream) as site,
        ):
            entry = {"factory": "timm:create_model", "args": self._args}
            site.manifest.write_text(yaml.safe_dump({"models": {"day": entry}}))
            daemon, commits = site.start(ready=False), {}
            daemon.wait_for(lambda: '"started"' in daemon.log, "the start")
            with psycopg.connect(url, autocommit=True) as connection:
                while samples not in commits:
                    time.sleep(0.02)
                    row = connection.execute("SELECT samples FROM partitions").fetchone()
                    if row and row[0]:
                        commits.setdefault(row[0], time.perf_counter())
            yield daemon.popen.pid, [(at, count) for count, at in commits.items()]
        self._postgres.drop_database(url)
