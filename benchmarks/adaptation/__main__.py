"""python -m benchmarks.adaptation DATA RESULTS.jsonl [cifar imagenet natural]

Cases that the results file already holds are not run again. It then prints the tables.
"""

import argparse
import json
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import torch

from benchmarks.adaptation.cases import Rig
from benchmarks.adaptation.report import tables
from benchmarks.tasks import cifar, imagenet, office
from benchmarks.tasks.task import IMAGE_KINDS, MIXES, Task, corruptions
from monitor.telemetry.logs import configure_logs

PEERS = ("adabn", "tent")
OURS = ("statistics", "reference")


def cifar_cases(data: Path) -> Iterator[tuple]:
    """The method was chosen on the first seed's VGG. Only the second seed has a whole zoo."""
    first, second = (cifar.zoos(data, role)[0] for role in ("choose", "report"))
    shifts = corruptions(second.shifts()["clean"].pool, IMAGE_KINDS["report"], (4,))
    for zoo, name in ((first, "resnet"), (second, "mobilenet")):
        task = Task("cifar", f"{zoo.name}-{name}", zoo.entry(name), zoo.reference(name), shifts)
        rig = cache(partial(Rig, task, 2_000, zoo.manifest() if zoo is second else None))
        ways = (*PEERS, *OURS, "zoo") if zoo is second else (*PEERS, *OURS)
        for shift in shifts:
            for mix in MIXES:
                yield task.name, rig, shift, mix, (256, 512), ways


def imagenet_cases(data: Path) -> Iterator[tuple]:
    photos, kinds = imagenet.load(data, 160), ("impulse", "motion", "jpeg", "fog", "rotation")
    shifts = corruptions(photos[500:], kinds, (4,))
    for name in ("resnet18", "resnet50"):
        task = Task("imagenet", name, imagenet.resnet(name), photos[:500], shifts)
        rig = cache(partial(Rig, task, 288))
        for shift in (*list(shifts)[1:], "clean"):
            yield name, rig, shift, "stable", (96, 192), (*PEERS, *OURS)


def natural_cases(data: Path) -> Iterator[tuple]:
    for task in office.tasks(data, "report"):
        rig = cache(partial(Rig, task, 288))
        for shift, each in task.shifts.items():
            if shift != "clean" and len(each.pool) >= 256:
                sizes = 128, min(len(each.pool) - 128, 192)
                yield task.name, rig, shift, "stable", sizes, (*PEERS, *OURS, "labels")


FAMILIES = {"cifar": cifar_cases, "imagenet": imagenet_cases, "natural": natural_cases}


def main() -> None:
    parser = argparse.ArgumentParser(description="Adapt models to shifts, beside AdaBN and TENT.")
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("families", nargs="*", help=f"some of {', '.join(FAMILIES)}")
    parser.add_argument("--most", type=int, default=1_000, help="cases of each family")
    arguments = parser.parse_args()
    configure_logs("warning", "text")
    torch.set_num_threads(1)
    arguments.results.touch()
    rows = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    done = {(row["model"], row["shift"], row["mix"]) for row in rows}
    for family in arguments.families:
        cases = islice(FAMILIES[family](arguments.data), arguments.most)
        for name, rig, shift, mix, sizes, ways in cases:
            if (name, shift, mix) not in done:
                rows.append(rig().run(shift, mix, sizes, ways))
                with arguments.results.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
    print(tables(rows))


if __name__ == "__main__":
    main()
