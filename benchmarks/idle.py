"""`python -m benchmarks.idle`: the CPU time of a daemon whose streams get no records."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import yaml

from tests.support.kafka import Kafka
from tests.support.processes import wait_until
from tests.support.site import Site

SETTLE_SECONDS = 90  # a start takes long on a busy host
SECONDS = 60  # the longest interval of a resting job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=20)
    parser.add_argument("--kafka", action="store_true", help="topics in place of folders")
    parser.add_argument("--checkout", type=Path, help="run the daemon of another checkout")
    options = parser.parse_args()
    with ExitStack() as stack:
        site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        kafka = stack.enter_context(Kafka()) if options.kafka else None
        streams = {
            f"s{n}": site.stream | {"source": _source(kafka, n)} for n in range(options.streams)
        }
        site.config.write_text(yaml.safe_dump({**site.top, "streams": streams}))
        log = site.folder / "log"
        daemon = psutil.Popen(
            [sys.executable, "-m", "monitor", "run", "--config", site.config],
            cwd=options.checkout,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(daemon.kill)
        wait_until(lambda: '"started"' in log.read_text(), "the daemon", timeout=300)
        time.sleep(SETTLE_SECONDS)
        before = sum(daemon.cpu_times()[:2])
        time.sleep(SECONDS)
        share = (sum(daemon.cpu_times()[:2]) - before) / SECONDS
    print(f"{options.streams} idle streams use {share:.1%} of a core")


def _source(kafka, number):
    if kafka is None:
        return {"type": "directory", "path": f"spool-{number}"}
    return {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": kafka.create_topic()}


if __name__ == "__main__":
    main()
