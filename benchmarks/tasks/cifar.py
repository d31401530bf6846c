"""Zoos of small CIFAR-10 networks under corruptions. Each zoo has its own seed and make-up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from benchmarks.common import images, zoo
from benchmarks.common.images import Images, Splits
from benchmarks.tasks.task import IMAGE_KINDS, Role, Shift, Task, corruptions

REFERENCE_SAMPLES = 2_000
STRENGTHS = (1, 3, 5)


@dataclass(frozen=True)
class Style:
    seed: int
    from_scratch: bool = False  # whether specialists share no weights with the clean models
    clean_references: bool = False  # whether specialists too are calibrated on clean images


STYLES: dict[Role, tuple[Style, ...]] = {
    "choose": (Style(4),),
    "report": (Style(1), Style(2, clean_references=True), Style(3, from_scratch=True)),
}


@dataclass(frozen=True)
class CifarZoo:
    data: Splits
    style: Style
    role: Role

    @property
    def name(self) -> str:
        return f"zoo{self.style.seed}" + "c" * self.style.clean_references

    def recipe(self, name: str) -> zoo.Recipe:
        """Shorter than in the other benchmarks, since there are several zoos to train."""
        recipe = zoo.RECIPES[name]
        if not recipe.parent:
            return replace(recipe, epochs=min(recipe.epochs, 3))
        if self.style.from_scratch:
            return replace(recipe, parent=None, epochs=2)
        return replace(recipe, epochs=recipe.epochs // 2, samples=6_000)

    def manifest(self) -> Path:
        """Clean models come first in it, so they are trained before their specialists."""
        models = {name: self.entry(name) for name in zoo.RECIPES}
        path = self.data.cache / "zoo" / f"{self.name}.yaml"
        path.write_text(yaml.safe_dump({"models": models}, sort_keys=False))
        return path

    def entry(self, name: str) -> dict[str, object]:
        return zoo.entry(self.data, name, self.recipe(name))

    def reference(self, name: str) -> Images:
        like = "vgg" if self.style.clean_references else name
        return zoo.reference(self.data, zoo.RECIPES[like], REFERENCE_SAMPLES)

    def shifts(self) -> dict[str, Shift]:
        half = len(self.data.test) // 2
        pool = self.data.test[:half] if self.role == "choose" else self.data.test[half:]
        return corruptions(pool, IMAGE_KINDS[self.role], STRENGTHS)


def zoos(data: Path, role: Role) -> list[CifarZoo]:
    splits = images.load(data / "cifar10")
    return [CifarZoo(splits.reseeded(style.seed), style, role) for style in STYLES[role]]


def tasks(data: Path, role: Role) -> Iterator[Task]:
    for each in zoos(data, role):
        for name in zoo.CLEAN:
            reference = each.reference(name)
            yield Task("cifar", f"{each.name}-{name}", each.entry(name), reference, each.shifts())
