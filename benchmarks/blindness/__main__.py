"""`python -m benchmarks.blindness`. Exits 1 if a way does not end as expected."""

import argparse
import os
import resource
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.blindness import inputs, models, processes  # noqa: F401 - they fill WAYS
from benchmarks.blindness.case import GREEN, HEALS, WAYS, Case, Outcome, attempt
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres


def main():
    known = {each.steps.__name__: each for each in WAYS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=known, default=list(known), metavar="WAY")
    parser.add_argument("--at-once", type=int, default=4, help="how many ways run side by side")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4096), most_files))
    folder = Path(tempfile.mkdtemp(prefix="blindness-"))
    print(f"The daemons' logs are in {folder}")

    with Kafka() as kafka, Postgres() as postgres, ThreadPoolExecutor(options.at_once) as pool:

        def run(name):
            try:
                outcome = attempt(known[name], Case(folder / name, kafka, postgres))
            except Exception as error:
                outcome = Outcome("not tried", text=repr(error)[:500])
            print(f"{name}: {outcome}", flush=True)
            return known[name], outcome

        results = list(pool.map(run, options.only))
    print("\n| Way | Health | After | Green again, once mended |\n|---|---|--:|--:|")
    for way, outcome in results:
        print(_row(way, outcome))
    sys.exit(any(outcome.result != way.expected for way, outcome in results))


def _row(way, outcome):
    result = outcome.result
    if result != way.expected:
        result = f"**{result}**, expected {way.expected}"
    elif result not in (GREEN, HEALS):
        result = f"red: `{result}`"
    times = ("" if s is None else f"{s:.0f} s" for s in (outcome.seconds, outcome.recovery))
    return f"| {' | '.join([way.title, result, *times])} |"


if __name__ == "__main__":
    main()
