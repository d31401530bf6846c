"""Print the tables of docs/benchmarks/diagnosis.md.

python -m benchmarks.diagnosis DATA [--role choose] [--verbose]
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import numpy as np
import torch

from benchmarks.diagnosis import cases, faults
from benchmarks.diagnosis.faults import STRENGTHS, Fault
from benchmarks.tasks.task import MIXES, Task
from monitor.diagnosis.changes import Change
from monitor.domain.records import Batch
from monitor.scoring.diagnosing.examination import examine
from monitor.scoring.scorer import Scorer

CLEAN_WINDOWS = 150  # of each mix
PARTLY_FAULTY = 128, 256  # samples in such a window, of photos and of CIFAR-10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--role", choices=("choose", "report"), default="report")
    parser.add_argument("--verbose", action="store_true", help="Print each wrong diagnosis.")
    given = parser.parse_args()
    torch.set_num_threads(1)
    general = faults.FOR_CHOOSING if given.role == "choose" else faults.HELD_OUT
    for task in cases.tasks(given.data, given.role):
        scorer = cases.calibrated(task)
        print(f"\n## {task.family}\n\n| Fault | Mild | Strong | Top, mild | Top, strong |")
        for group in (general, faults.RECOGNISED):
            _faults(task, scorer, group, given.verbose)
        for mix in MIXES:
            named = Counter(_clean(task, scorer, mix))
            print(f"Clean, {mix}: first of {CLEAN_WINDOWS} windows: {dict(named)}", flush=True)


def _faults(task: Task, scorer: Scorer, group: dict[str, Fault], verbose: bool) -> None:
    verdicts, precisions = [], []
    for name, fault in group.items():
        rng, cells, tops = np.random.default_rng(crc32(name.encode())), [], []
        for strong in range(len(STRENGTHS)):
            found = list(_diagnoses(task, scorer, fault, strong, rng))
            wrong = [changes for changes in found if not _is_right(changes, fault)]
            verdicts += [False] * len(wrong) + [True] * (len(found) - len(wrong))
            instead = {changes[0].property.value if changes else "nothing" for changes in wrong}
            said = f" ({', '.join(sorted(instead))})" if wrong else ""
            cells.append(f"{len(found) - len(wrong)}/{len(found)}{said}")
            for changes in wrong if verbose else ():
                print("   ", name, STRENGTHS[strong], [change.text for change in changes])
            if fault.per_image:
                precisions.append(_precision(task, scorer, fault, strong, rng))
            tops.append(f"{precisions[-1]:.0%}" if fault.per_image else "")
        print(f"| {name} | {' | '.join(cells + tops)} |", flush=True)
    print(
        f"First cause right in {sum(verdicts)} of {len(verdicts)} ({np.mean(verdicts):.1%}); "
        f"faulty among the top eighth: {np.mean(precisions):.1%}"
    )


def _diagnoses(
    task: Task, scorer: Scorer, fault: Fault, strong: int, rng: np.random.Generator
) -> Iterator[list[Change]]:
    for mix in MIXES * task.repeats:
        window = task.shifts["clean"].draw(task.window, mix, rng)
        yield list(examine(scorer, [Batch(fault.apply(window.inputs, strong, rng))]).changes)


def _is_right(changes: list[Change], fault: Fault) -> bool:
    said = {f"{c.property} {how}" for c in changes[:1] for how in (c.direction, c.subject)}
    return not said.isdisjoint(fault.causes)


def _precision(
    task: Task, scorer: Scorer, fault: Fault, strong: int, rng: np.random.Generator
) -> float:
    """The share of faulty samples among the top eighth, when an eighth is faulty."""
    size = PARTLY_FAULTY[task.family == "CIFAR-10"]
    inputs, count = task.shifts["clean"].draw(size, MIXES[strong], rng).inputs, size // 8
    batches = [Batch(fault.apply(inputs[:count], strong, rng)), Batch(inputs[count:])]
    return float(np.mean([each.place < count for each in examine(scorer, batches).ranked[:count]]))


def _clean(task: Task, scorer: Scorer, mix: str) -> Iterator[str]:
    """What is named first. Anything but the class mix is an invented cause."""
    rng = np.random.default_rng(0)
    for number in range(CLEAN_WINDOWS):
        size = task.window * (1 + number % 2) // (2 if task.window > 128 else 1)
        window = task.shifts["clean"].draw(size, mix, rng)
        changes = examine(scorer, [Batch(window.inputs)]).changes
        yield changes[0].property.value if changes else "nothing"


if __name__ == "__main__":
    main()
