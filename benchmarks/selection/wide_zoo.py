"""Twenty models: the common zoo, specialists in a few classes, and two for another data set."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from torch import nn

from benchmarks.common import zoo
from benchmarks.common.images import Images, Splits

SUBSETS = ((0, 1, 8, 9), (2, 3, 4), (5, 6, 7), (3, 5, 8), (0, 2, 4, 7))


@dataclass(frozen=True)
class Member:
    data: Splits
    name: str  # in the cache of its data set
    recipe: zoo.Recipe

    def network(self) -> nn.Module:
        return zoo.network(self.data, self.name, self.recipe)

    def reference(self, size: int) -> Images:
        return zoo.reference(self.data, self.recipe, size)

    def entry(self) -> dict[str, object]:
        return zoo.entry(self.data, self.name, self.recipe)


def members(data: Splits, other: Splits) -> dict[str, Member]:
    found = {name: Member(data, name, recipe) for name, recipe in zoo.RECIPES.items()}
    for classes, parent in zip(SUBSETS, ("vgg", "resnet", "vgg", "resnet", "vgg"), strict=True):
        name = "classes-" + "".join(map(str, classes))
        found[name] = Member(data, name, zoo.Recipe(parent, 2, parent, classes=classes))
    for name in ("vgg", "noise"):
        found[f"fashion-{name}"] = Member(other, name, zoo.RECIPES[name])
    return found


def write_manifest(path: Path, entries: dict[str, dict[str, object]]) -> Path:
    path.write_text(yaml.safe_dump({"models": entries}, sort_keys=False))
    return path
