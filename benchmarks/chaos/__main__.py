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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--broken-fence", action="store_true", help="plant a bug for the checker")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"The replicas' logs are in {folder}")
    with Kafka() as kafka, Postgres(durable=True) as postgres:
        result = run(
            folder,
            kafka,
            postgres,
            schedule.FULL,
            options.seed,
            broken_fence=options.broken_fence,
            report=lambda fault: print(fault, end=" ", flush=True),
        )
    problems = [*result.violations, *full_disk.violations(folder / "disk", report=print)]
    if result.alerts < 20 or result.swaps < 10:
        problems.append("the run had too few alerts or swaps to show anything")
    if max(result.failovers) > 2 * LEASE_SECONDS:
        problems.append("a failover took over twice the lease")
    print(f"\n{result.faults}")
    print(f"{result.samples:,} samples, {result.alerts} alerts, {result.swaps} swaps")
    leases = ", ".join(f"{seconds / LEASE_SECONDS:.2f}" for seconds in result.failovers)
    print(f"From a controller's death to the next decision, in leases: {leases}")
    print("\n".join(problems) or "Every promise held.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
