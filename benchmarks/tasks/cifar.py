"""Zoos of small CIFAR-10 networks under corruptions. Each zoo has its own seed and make-up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from benchmarks.common import images, zoo
from benchmarks.common.corruptions import STRENGTHS
from benchmarks.common.images import Images, Splits
from benchmarks.tasks.task import IMAGE_KINDS, Role, Shift, Task, corruptions

REFERENCE_SAMPLES = 2_000


@dataclass(frozen=True)
class Style:
    seed: int
    from_scratch: bool = False  # whether specialists share no weights with the clean models
    clean_references: bool = False  # whether specialists too are calibrated on clean images


STYLES: dict[Role, tuple[Style, ...]] = {
    "choose": (Style(0), Style(0, clean_references=True)),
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
        recipe = zoo.RECIPES[name]
        if self.style.from_scratch and recipe.parent:
            return replace(recipe, parent=None, epochs=3)
        # The zoo of seed 0 is that of the other benchmarks. The rest train for half as long.
        return replace(recipe, epochs=max(recipe.epochs // 2, 1)) if self.style.seed else recipe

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
    for each in {each.style.seed: each for each in zoos(data, role)}.values():
        for name in zoo.CLEAN:
            reference = each.reference(name)
            yield Task("cifar", f"{each.name}-{name}", each.entry(name), reference, each.shifts())
