"""Zoos of small CIFAR-10 networks, each trained from its own seed, under corruptions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import images, zoo
from benchmarks.common.images import Images, Splits
from benchmarks.tasks.task import IMAGE_KINDS, Role, Shift, Task, corruptions

REFERENCE_SAMPLES = 2_000
STRENGTHS = (1, 3, 5)
SEEDS: dict[Role, tuple[int, ...]] = {"choose": (5,), "report": (6, 7, 8)}


@dataclass(frozen=True)
class SeededZoo:
    splits: Splits
    role: Role

    @property
    def name(self) -> str:
        return f"zoo{self.splits.seed}"

    def shifts(self) -> dict[str, Shift]:
        test, half = self.splits.test, len(self.splits.test) // 2
        pool = test[:half] if self.role == "choose" else test[half:]
        return corruptions(pool, IMAGE_KINDS[self.role], STRENGTHS)

    def entry(self, model: str) -> dict[str, object]:
        return zoo.entry(self.splits, model)

    def reference(self, model: str) -> Images:
        return zoo.reference(self.splits, zoo.RECIPES[model], REFERENCE_SAMPLES)

    def manifest(self) -> Path:
        return zoo.manifest(self.splits)

    def task(self, model: str) -> Task:
        """The models of one zoo meet the same windows."""
        entry, reference = self.entry(model), self.reference(model)
        name = f"{self.name}-{model}"
        return Task("cifar", name, entry, reference, self.shifts(), seed=self.name)


def zoos(data: Path, role: Role) -> list[SeededZoo]:
    splits = images.load(data / "cifar10")
    return [SeededZoo(splits.reseeded(seed), role) for seed in SEEDS[role]]


def tasks(data: Path, role: Role) -> Iterator[Task]:
    return (each.task(model) for each in zoos(data, role) for model in zoo.CLEAN)
