"""The real daemon between Kafka and PostgreSQL: its rate and its peak memory.

`benchmarks.speed` puts these beside scoring alone.
"""

import re
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import yaml
from kafka import KafkaProducer

from monitor.store.upkeep.migrate import open_database
from tests.support.site import Site

# The database tells of each commit, since asking it often would take a core from the daemon.
_COMMITS = """
CREATE FUNCTION tell_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_notify('commits', NEW.samples::text);
    RETURN NULL;
END $$;
CREATE TRIGGER tell AFTER UPDATE ON partitions
    FOR EACH ROW WHEN (NEW.samples > OLD.samples) EXECUTE FUNCTION tell_commit();
LISTEN commits;
"""


def cpu_seconds(*pids):
    """Of these processes and their children, running or ended."""
    parents = list(map(psutil.Process, pids))
    total = sum(sum(parent.cpu_times()[:4]) for parent in parents)
    for child in (child for parent in parents for child in parent.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total


class Pipeline:
    """`args` are those of `timm.create_model`.

    With `by_cpu`, time is the CPU time of the daemon, the database and the broker together.
    """

    def __init__(self, kafka, postgres, args, by_cpu=False):
        self._by_cpu = by_cpu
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
        """Yields, once all is read: the pid, and each commit's time and samples."""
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
            open_database(url).close()
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute(_COMMITS)
                daemon, commits = site.start(ready=False), []

                def finished():
                    for commit in connection.notifies(timeout=1, stop_after=1):
                        commits.append((self._now(daemon.popen.pid), int(commit.payload)))
                    return commits and commits[-1][1] == samples

                daemon.wait_for(finished, "the backlog", timeout=600, interval=0)
                yield daemon.popen.pid, commits
        self._postgres.drop_database(url)

    def _now(self, daemon):
        if self._by_cpu:
            return cpu_seconds(daemon, self._postgres.pid, self._kafka.pid)
        return time.perf_counter()
