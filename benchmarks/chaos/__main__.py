"""`python -m benchmarks.chaos`. Exits 1 if a promise was broken."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos import full_disk, schedule
from benchmarks.chaos.cluster import LEASE_SECONDS
from benchmarks.chaos.run import run
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres

PARTS = ("stream", "segments", "disk")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--broken-fence", action="store_true", help="plant a bug for the checker")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    folder, problems = Path(tempfile.mkdtemp(prefix="chaos-")), []
    print(f"The replicas' logs are in {folder}")
    for part in [options.only] if options.only else PARTS:
        print(f"\n{part}:")
        if part == "disk":
            problems += full_disk.violations(folder / part, report=print)
        else:
            problems += _with_faults(folder / part, options, per_segment=part == "segments")
    print("\n".join(problems) or "Every promise held.")
    sys.exit(bool(problems))


def _with_faults(folder, options, per_segment):
    with Kafka() as kafka, Postgres(durable=True) as postgres:
        result = run(
            folder,
            kafka,
            postgres,
            schedule.FULL,
            options.seed,
            per_segment=per_segment,
            broken_fence=options.broken_fence,
            report=lambda fault: print(fault, end=" ", flush=True),
        )
    print(f"\n{result.samples:,} samples, {result.alerts} alerts, {result.swaps} swaps")
    waits = ", ".join(f"{seconds:.1f}" for seconds in result.failovers)
    print(f"From a controller's death to the next decision: {waits} s")
    print(f"{len(result.violations)} violations", flush=True)
    yield from result.violations
    if result.alerts < 10 or (result.segment_swaps if per_segment else result.swaps) < 5:
        yield "the run had too few alerts or swaps to show anything"
    if max(result.failovers) > 2 * LEASE_SECONDS:
        yield "a failover took over twice the lease"


if __name__ == "__main__":
    main()
