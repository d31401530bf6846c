"""Windows stored and judged a second under a budget rule, against another checkout's daemon.

    python -m benchmarks.fleet CHECKOUT

Both read the same topic with the same baseline. It fails if their judgements differ.
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg
import yaml
from kafka import KafkaProducer

from benchmarks.pipeline import cpu_seconds
from benchmarks.speed import MODELS
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres
from tests.support.processes import free_port, wait_until

HERE = Path(__file__).parents[1]
SHIFTED_EVERY = 100  # one segment in so many shifts, after its first window
SHIFTED_WINDOWS = 3

_CLAIMED = "SELECT EXISTS (SELECT FROM partitions)"
_JUDGED = """SELECT (SELECT sum(records) FROM partitions) = %s
    AND NOT EXISTS (SELECT FROM windows WHERE NOT evaluated)"""
_JUDGEMENTS = (
    "SELECT segment, time, drift, signals->'p_value', signals->'effect_size',"
    " signals->'adjusted_drift', signals->'class_mix_change' FROM windows ORDER BY id",
    "SELECT segment, track->'state', track->'evidence', track->'windows' FROM tracks ORDER BY 1",
    "SELECT segment, state, time, fired_at, value FROM alerts WHERE rule = 'shift' ORDER BY 1, 3",
)


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the daemon and the database
    judgements: list[list[tuple]]


class Fleet:
    """A topic of probe records, and a database that `other` has calibrated."""

    def __init__(self, kafka, postgres, folder, model, other):
        self._kafka, self._postgres, self._folder, self._other = kafka, postgres, folder, other
        self._model = f"hf-hub:timm/{model}"
        self.topic, self.template, self.windows = kafka.create_topic(), None, 0

    def calibrate(self):
        args = {"model_name": self._model, "pretrained": True}
        manifest = {"models": {"net": {"factory": "timm:create_model", "args": args}}}
        (self._folder / "zoo.yaml").write_text(yaml.safe_dump(manifest))
        script = Path(__file__).with_name("fleet_records.py")
        self.template = self._postgres.create_database()
        calibrate = ["calibrate", self._folder / "reference.npy", *self._config(self.template)]
        for arguments in ([script, self._model, self._folder], ["-m", "monitor", *calibrate]):
            with self._python(self._other, arguments) as process:
                if process.wait():
                    sys.exit((self._folder / "log").read_text())

    def produce(self, segments, passes):
        clean, shifted = (
            [path.read_bytes() for path in sorted(self._folder.glob(f"{kind}-*"))]
            for kind in ("clean", "shifted")
        )
        plan = [
            (n, clean[(n + turn) % len(clean)]) for turn in range(passes) for n in range(segments)
        ]
        for index, number in enumerate(SHIFTED_WINDOWS * list(range(0, segments, SHIFTED_EVERY))):
            plan.append((number, shifted[index % len(shifted)]))
        began_ms = 1000 * int(time.time()) - len(plan)
        with closing(KafkaProducer(bootstrap_servers=self._kafka.servers)) as producer:
            for index, (number, record) in enumerate(plan):
                headers = [("segment", b"camera-%d" % number)]
                sent = producer.send(self.topic, record, None, headers, 0, began_ms + index)
                if index % 100 == 0 or index == len(plan) - 1:
                    sent.get(60)
        self.windows = len(plan)

    def run(self, checkout, flags):
        """From the claim of the partition, which precedes any reading, to the last judgement."""
        url = self._postgres.create_database(template=self.template)
        with (
            self._python(checkout, ["-m", "monitor", "run", *self._config(url), *flags]) as daemon,
            psycopg.connect(url, autocommit=True) as connection,
        ):

            def clocks_at(query, *values, interval):
                def holds():
                    has_ended = daemon.status() == psutil.STATUS_ZOMBIE  # its times stay readable
                    (found,) = connection.execute(query, values).fetchone()
                    if has_ended and not found:
                        sys.exit((self._folder / "log").read_text())
                    return found

                wait_until(holds, "the daemon", 3600, interval)
                return time.perf_counter(), cpu_seconds(daemon.pid, self._postgres.pid)

            start = clocks_at(_CLAIMED, interval=0.1)
            end = clocks_at(_JUDGED, self.windows, interval=0.5)
            judgements = [connection.execute(query).fetchall() for query in _JUDGEMENTS]
        self._postgres.drop_database(url)
        return Run(end[0] - start[0], end[1] - start[1], judgements)

    def _config(self, url):
        source = {"type": "kafka", "bootstrap_servers": self._kafka.servers, "topic": self.topic}
        stream = {
            "source": source | {"group": uuid.uuid4().hex},
            "zoo": "zoo.yaml",
            "model": "net",
            "window": {"samples": 64},
            "max_segments": 10_000,
            "rules": [{"name": "shift", "false_alarms": "1/30d"}],
            "swap": {"mode": "off"},
        }
        http = {"listen": f"127.0.0.1:{free_port()}"}
        path = self._folder / "config.yaml"
        path.write_text(yaml.safe_dump({"database": url, "http": http, "streams": {"s": stream}}))
        return ["--config", path]

    @contextmanager
    def _python(self, checkout, arguments):
        with (self._folder / "log").open("w") as log:
            process = psutil.Popen(
                [sys.executable, "-P", *arguments],
                env=os.environ | {"PYTHONPATH": str(checkout)},
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()
            process.wait()


def differences(ours, theirs):
    """The rows that differ. Sums in another order may move a number's last digits."""

    def same(one, other):
        if isinstance(one, float) and isinstance(other, float):
            return math.isclose(one, other, rel_tol=1e-5)
        return one == other

    tables = zip(ours.judgements, theirs.judgements, strict=True)
    pairs = (pair for table in tables for pair in zip(*table, strict=True))
    return [pair for pair in pairs if not all(map(same, *pair))]


def race(fleet, other, rounds, flags):
    runs = {HERE: [], other: []}
    for turn in range(rounds):
        for checkout in (HERE, other)[:: (-1) ** turn]:
            runs[checkout].append(fleet.run(checkout, flags))
        if unequal := differences(runs[HERE][-1], runs[other][-1]):
            sys.exit(f"{len(unequal)} judgements differ, such as {unequal[0]}")
    print(f"{fleet.windows:,} windows, {len(runs[HERE][0].judgements[-1])} alerts, judged alike")
    for clock in ("seconds", "cpu_seconds"):
        ours, theirs = ([getattr(run, clock) for run in each] for each in runs.values())
        rates = (f"{fleet.windows / statistics.median(each):,.0f}" for each in (ours, theirs))
        ratio = statistics.median(their / our for our, their in zip(ours, theirs, strict=True))
        print(f"  by {clock}: {' against '.join(rates)}, {ratio:.1f}×", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--segments", type=int, default=10_000)
    parser.add_argument("--passes", type=int, default=1, help="clean windows of each segment")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--until-idle",
        action="store_true",
        help="on a busy machine, where jobs that run by the clock would outweigh the work",
    )
    options = parser.parse_args()
    other = options.checkout.resolve()
    for title in options.models:
        with (
            Kafka(cheap=False) as kafka,
            Postgres(durable=True) as postgres,
            tempfile.TemporaryDirectory() as folder,
        ):
            fleet = Fleet(kafka, postgres, Path(folder), MODELS[title], other)
            fleet.calibrate()
            fleet.produce(options.segments, options.passes)
            print(title, end=": ")
            race(fleet, other, options.rounds, ["--until-idle"] * options.until_idle)


if __name__ == "__main__":
    main()
