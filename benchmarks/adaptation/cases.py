"""Which models meet which shifts, and the ways of adapting that each case compares."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import zoo
from benchmarks.tasks import cifar, imagenet, office
from benchmarks.tasks.task import IMAGE_KINDS, MIXES, Role, Task, corruptions

PEERS = ("adabn", "tent")
OURS = ("inputs", "reference")
_CLEAN_WINDOWS = 8  # of each model and mix
_SOURCES = {"choose": ("cameras",), "report": ("amazon", "Caltech")}
_DOMAINS = {"cameras": ("webcam", "dslr")}
ARCHITECTURES = {"choose": ("resnet18",), "report": ("resnet18", "resnet50")}


class Case(NamedTuple):
    shift: str
    mix: str
    sizes: tuple[int, int]  # of the window, and of the fresh images
    ways: tuple[str, ...]
    repeat: int = 0


class Suite(NamedTuple):
    task: Task
    cases: list[Case]
    zoo: Path | None = None


def cifar_suites(data: Path, role: Role) -> Iterator[Suite]:
    """The clean models of one zoo."""
    seeded = cifar.zoos(data, role)[0]
    if not (manifest := zoo.weights_path(seeded.splits, "zoo").with_suffix(".yaml")).exists():
        seeded.manifest()
    for task in map(seeded.task, zoo.CLEAN):
        shifts = corruptions(task.shifts["clean"].pool, IMAGE_KINDS[role], (1, 2, 3, 4, 5))
        task = Task(task.family, task.name, task.entry, task.reference, shifts)
        ways, sizes = (*PEERS, "zoo", *OURS), (256, 1_024)
        cases = [Case(shift, mix, sizes, ways) for shift, mix in product(_shifted(task), MIXES)]
        yield Suite(task, cases + _clean(sizes), manifest)


def imagenet_suites(data: Path, role: Role) -> Iterator[Suite]:
    photos = imagenet.load(data, imagenet.SIDE)
    shifts = corruptions(photos[500:], IMAGE_KINDS[role], (3, 4, 5))
    for name in ARCHITECTURES[role]:
        task = Task("imagenet", name, imagenet.resnet(name), photos[:500], shifts)
        ways = (*PEERS, *OURS)
        cases = [Case(shift, "stable", (128, 372), ways) for shift in _shifted(task)]
        cases += [Case(f"{kind}-4", "skewed", (128, 384), ways) for kind in IMAGE_KINDS[role]]
        yield Suite(task, cases + _clean((128, 256)))


def natural_suites(data: Path, role: Role) -> Iterator[Suite]:
    """A domain too small for a skewed window has stable ones only."""
    for source, architecture in product(_SOURCES[role], ARCHITECTURES[role]):
        name = f"office-{source}" + f"-{architecture}" * (architecture != "resnet18")
        task = office.task(data, name, architecture, _DOMAINS.get(source, (source,)))
        cases, ways = [], (*PEERS, *OURS, "labels")
        for shift in _shifted(task):
            count = len(task.shifts[shift].pool)
            if count >= 768:
                cases += [Case(shift, m, (256, 512), ways, n) for m, n in product(MIXES, range(4))]
            elif count >= 256:
                cases += [Case(shift, "stable", (160, count - 160), ways, n) for n in range(4)]
        yield Suite(task, cases + _clean((128, 64)))


def _shifted(task: Task) -> list[str]:
    return [shift for shift in task.shifts if shift != "clean"]


def _clean(sizes: tuple[int, int]) -> list[Case]:
    ways = (*PEERS, *OURS, "labels")
    return [Case("clean", mix, sizes, ways, n) for mix, n in product(MIXES, range(_CLEAN_WINDOWS))]


FAMILIES = {"cifar": cifar_suites, "imagenet": imagenet_suites, "natural": natural_suites}
