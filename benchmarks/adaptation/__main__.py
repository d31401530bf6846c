"""python -m benchmarks.adaptation DATA RESULTS.jsonl [cifar imagenet natural]

Cases that the results file already holds are not run again. It then prints the tables.
"""

import argparse
import json
import multiprocessing
import re
from functools import cache, lru_cache, partial
from pathlib import Path

import torch

from benchmarks.adaptation.cases import FAMILIES, Case, Suite
from benchmarks.adaptation.report import WAYS, tables
from benchmarks.adaptation.rig import Rig
from benchmarks.tasks.task import Role
from monitor.telemetry.logs import configure_logs


@cache
def suites(data: Path, role: Role, family: str) -> list[Suite]:
    return list(FAMILIES[family](data, role))


@lru_cache(maxsize=1)
def rig(data: Path, role: Role, family: str, index: int) -> Rig:
    configure_logs("warning", "text")
    torch.set_num_threads(1)
    return Rig(suites(data, role, family)[index])


def run(data: Path, role: Role, job: tuple[str, int, Case]) -> dict:
    family, index, case = job
    return rig(data, role, family, index).run(case)


def main() -> None:
    parser = argparse.ArgumentParser(description="Adapt models to shifts, beside AdaBN and TENT.")
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("families", nargs="*", help=f"some of {', '.join(FAMILIES)}")
    parser.add_argument("--role", choices=("choose", "report"), default="report")
    parser.add_argument("--only", default="", help="a pattern for `model shift mix repeat`")
    parser.add_argument("--without", nargs="+", default=(), choices=WAYS, help="to save time")
    parser.add_argument("--processes", type=int, default=1)
    given = parser.parse_args()
    given.results.touch()
    rows = [json.loads(line) for line in given.results.read_text().splitlines()]
    done = {"{model} {shift} {mix} {repeat}".format(**row) for row in rows}
    jobs = [
        (family, index, case._replace(ways=tuple(w for w in case.ways if w not in given.without)))
        for family in given.families
        for index, suite in enumerate(suites(given.data, given.role, family))
        for case in suite.cases
        if (name := f"{suite.task.name} {case.shift} {case.mix} {case.repeat}") not in done
        and re.search(given.only, name)
    ]
    with multiprocessing.get_context("spawn").Pool(given.processes) as pool:
        for row in pool.imap_unordered(partial(run, given.data, given.role), jobs):
            rows.append(row)
            with given.results.open("a") as file:
                print(json.dumps(row), file=file)
    print(tables(rows))


if __name__ == "__main__":
    # A worker cannot import a package's `__main__` by that name, so jobs carry its full one.
    from benchmarks.adaptation import __main__ as by_name

    by_name.main()
