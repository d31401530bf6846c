"""Small CIFAR-10 networks of three architectures and several seeds, under corruptions."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.common import images, zoo
from benchmarks.tasks.task import IMAGE_KINDS, Role, Task, corruptions

REFERENCE_SAMPLES = 2_000
STRENGTHS = (1, 3, 5)
EPOCHS = 3
SEEDS: dict[Role, tuple[int, ...]] = {"choose": (4,), "report": (1, 2, 3)}


def tasks(data: Path, role: Role) -> Iterator[Task]:
    splits = images.load(data / "cifar10")
    half = len(splits.test) // 2
    pool = splits.test[:half] if role == "choose" else splits.test[half:]
    shifts = corruptions(pool, IMAGE_KINDS[role], STRENGTHS)
    for seed in SEEDS[role]:
        for name in zoo.CLEAN:
            recipe = replace(zoo.RECIPES[name], epochs=EPOCHS)
            entry = zoo.entry(splits.reseeded(seed), name, recipe)
            reference = zoo.reference(splits, recipe, REFERENCE_SAMPLES)
            yield Task("cifar", f"zoo{seed}-{name}", entry, reference, shifts)
