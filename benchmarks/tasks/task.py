"""One model, its reference, and the shifts that it meets."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np
import yaml
from numpy.random import Generator

from benchmarks.common.corruptions import corrupt
from benchmarks.common.images import CACHE, Images

Role = Literal["choose", "report"]
Change = Callable[[np.ndarray, Generator], np.ndarray]

MIXES = ("stable", "skewed")
IMAGE_KINDS: dict[Role, tuple[str, ...]] = {
    "choose": ("noise", "blur", "tint", "occlusion", "gamma", "solarise", "posterise", "shear"),
    "report": ("impulse", "fog", "dark", "rotation", "motion", "speckle", "jpeg", "glare"),
}
_SKEW = 0.2
_MANY_CLASSES = 100


class Shift(NamedTuple):
    """Samples of `pool`, changed. A natural shift is another pool with no change."""

    pool: Images
    change: Change = lambda inputs, rng: inputs

    def draw(self, size: int, mix: str, rng: Generator) -> Images:
        """A small pool repeats some of its samples."""
        pool = self.pool
        if mix == "stable":
            drawn = pool[np.resize(rng.permutation(len(pool)), size)]
        elif pool.classes < _MANY_CLASSES:
            drawn = pool.draw(size, rng, _SKEW)
        else:
            drawn = _neighbours(pool, size, rng)
        return Images(self.change(drawn.inputs, rng), drawn.labels)


def _neighbours(pool: Images, size: int, rng: Generator) -> Images:
    """With one photo a class, a skewed mix is a run of classes: each photo and its mirror image."""
    start = rng.integers(len(pool) - size // 2 + 1)
    run = pool[np.argsort(pool.labels)[start : start + size // 2]]
    both = Images(np.concatenate([run.inputs, run.inputs[..., ::-1]]), np.tile(run.labels, 2))
    return both[rng.permutation(len(both))]


class Case(NamedTuple):
    shift: str
    mix: str
    window: Images


@dataclass(frozen=True)
class Task:
    family: str
    name: str
    entry: Mapping[str, object]  # the model's, in a manifest
    reference: Images  # unseen in training, and disjoint from every pool
    shifts: Mapping[str, Shift]  # "clean" is among them
    window: int = 256
    repeats: int = 1  # windows of each shift and mix
    seed: str = ""  # of the windows, in place of the name

    def manifest(self) -> Path:
        """A zoo of this model alone, under the task's name."""
        path = CACHE / "manifests" / f"{self.name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(f".{os.getpid()}")  # other processes may be reading it
        part.write_text(yaml.safe_dump({"models": {self.name: dict(self.entry)}}))
        return part.replace(path)

    def cases(self) -> Iterator[Case]:
        """The same windows every time."""
        for name, shift in self.shifts.items():
            for mix in MIXES:
                rng = np.random.default_rng(
                    crc32(f"{self.seed or self.name} {name} {mix}".encode())
                )
                for _ in range(self.repeats):
                    yield Case(name, mix, shift.draw(self.window, mix, rng))


def corruptions(pool: Images, kinds: Sequence[str], strengths: Sequence[int]) -> dict[str, Shift]:
    """Clean images, and each corruption under a name like `fog-3`."""

    def change(kind: str, strength: int) -> Change:
        return lambda inputs, rng: corrupt(inputs, kind, strength, rng)

    changed = {f"{k}-{s}": Shift(pool, change(k, s)) for k in kinds for s in strengths}
    return {"clean": Shift(pool), **changed}
