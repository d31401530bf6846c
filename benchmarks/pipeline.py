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
from tests.support.processes import wait_until
from tests.support.site import Site

# The database notes the times, since asking it often would take a core from the daemon.
_COMMITS = """
CREATE TABLE commits (at float, samples bigint);
CREATE FUNCTION note_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO commits VALUES (extract(epoch FROM clock_timestamp()), NEW.samples);
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER UPDATE ON partitions
    FOR EACH ROW WHEN (NEW.samples > OLD.samples) EXECUTE FUNCTION note_commit();
"""
_JUDGED = "SELECT NOT EXISTS (SELECT FROM windows WHERE NOT evaluated)"


def cpu_seconds(*pids):
    """Of these processes and their children, running or ended."""
    total = 0.0
    for parent in map(psutil.Process, pids):
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


class Pipeline:
    """`args` are those of `timm.create_model`."""

    def __init__(self, kafka, postgres, args):
        self._kafka, self._postgres, self._args = kafka, postgres, args

    def backlog(self, value, records, segments=False):
        """A new topic with that many copies of a record, each in a segment of its own if asked."""
        topic = self._kafka.create_topic()
        options = {"bootstrap_servers": self._kafka.servers, "max_request_size": 32 << 20}
        with closing(KafkaProducer(**options)) as producer:
            for index in range(records):
                headers = [("segment", b"camera-%d" % index)] if segments else []
                producer.send(topic, value, headers=headers).get(60)
        return topic

    def seconds_a_sample(self, topic, samples):
        """Between the first transaction and the last, so that start-up does not count."""
        with self._reading(topic, samples, window=256) as (_, commits, _):
            (start, first), (end, last) = commits[0], commits[-1]
        return (end - start) / (last - first)

    def windows_a_second(self, topic, windows):
        """From the first transaction until a quiet rule has seen the last window, one a segment."""
        keys = {"max_segments": windows, "rules": [{"name": "quiet", "above": 1e6}]}
        with self._reading(topic, 256 * windows, 256, **keys) as (_, commits, connection):
            wait_until(lambda: connection.execute(_JUDGED).fetchone()[0], "the rules", 600, 0.5)
            seconds = time.time() - commits[0][0]
            (segments,) = connection.execute("SELECT count(*) FROM segments").fetchone()
        if segments != windows:
            raise RuntimeError(f"{segments} segments were stored, not {windows}")
        return windows / seconds

    def peak_memory(self, topic, samples, window):
        with self._reading(topic, samples, window) as (pid, _, _):
            return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    @contextmanager
    def _reading(self, topic, samples, window, **keys):
        """Yields, once all is read: the pid, each commit's time and samples, and a connection."""
        url, group = self._postgres.create_database(), uuid.uuid4().hex
        source = {"type": "kafka", "bootstrap_servers": self._kafka.servers, "topic": topic}
        stream = {
            "source": {**source, "group": group},
            "window": {"samples": window},
            "swap": {"mode": "off"},
            **keys,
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
                    commits[:] = connection.execute("SELECT * FROM commits ORDER BY at")
                    return commits and commits[-1][1] == samples

                daemon.wait_for(finished, "the backlog", timeout=600, interval=1)
                yield daemon.popen.pid, commits, connection
        self._postgres.drop_database(url)
