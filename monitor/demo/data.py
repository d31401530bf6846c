"""The Fashion-MNIST images that ship with the package, and ways for them to shift."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

FOLDER = Path(__file__).parent / "fashion_mnist"
CLASSES = (
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)
_REFERENCE = 1200  # of the held-out images; the others are streamed

Pixels = NDArray[np.floating[Any]]


def _night(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    return 0.12 * pixels + rng.normal(0, 0.008, pixels.shape)


def _fog(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    return 0.35 * pixels + rng.uniform(0.4, 0.55, (len(pixels), 1, 1, 1))


def _murk(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    blurred: Pixels = gaussian_filter(pixels, 1.0, axes=(2, 3))
    return 0.2 * blurred


def _noise(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    return pixels + rng.normal(0, 0.42, pixels.shape)


SHIFTS: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "clean": lambda pixels, _: pixels,
    "night": _night,
    "fog": _fog,
    "murk": _murk,
    "noise": _noise,
    "frozen": lambda pixels, _: pixels[[0] * len(pixels)],
    "negative": lambda pixels, _: 1 - pixels,
}


@dataclass(frozen=True, eq=False)
class Images:
    inputs: NDArray[np.uint8]  # N×1×28×28
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> Self:
        return type(self)(self.inputs[rows], self.labels[rows])

    def draw(self, count: int, rng: np.random.Generator) -> Self:
        return self[rng.choice(len(self), count, replace=count > len(self))]

    def shifted(self, shift: str, seed: int | np.random.Generator = 0) -> Self:
        """The same images under one of `SHIFTS`."""
        pixels = SHIFTS[shift](self.inputs / 255, np.random.default_rng(seed))
        return type(self)((255 * pixels.clip(0, 1)).round().astype(np.uint8), self.labels)

    def save(self, path: Path, *, labels: bool = True) -> Path:
        """Write an `.npz` record, which appears whole or not at all."""
        path.parent.mkdir(parents=True, exist_ok=True)
        hidden = path.with_name(f".{path.name}")
        arrays: dict[str, Any] = {"labels": self.labels} if labels else {}
        np.savez(hidden, inputs=self.inputs, **arrays)
        return hidden.replace(path)


def train() -> Images:
    """4,000 images to train on."""
    return _load("train")


def reference() -> Images:
    """1,200 images that no model is trained on, to validate and calibrate with."""
    return _load("held_out")[:_REFERENCE]


def held_out() -> Images:
    """1,200 more that no model has met in any way, to stream."""
    return _load("held_out")[_REFERENCE:]


def _load(split: str) -> Images:
    with np.load(FOLDER / f"{split}.npz") as arrays:
        return Images(arrays["inputs"], arrays["labels"])
