"""Labelled 32×32 images as arrays: `uint8`, NCHW, RGB."""

import gzip
import hashlib
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 32
REFERENCE_SHARE = 0.2
CACHE = Path(os.environ.get("BENCHMARK_CACHE", Path(tempfile.gettempdir()) / "drift-benchmarks"))


@dataclass(frozen=True)
class Images:
    inputs: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | np.ndarray) -> "Images":
        return Images(self.inputs[rows], self.labels[rows])

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def of_classes(self, classes: tuple[int, ...]) -> "Images":
        return self[np.isin(self.labels, classes)]

    def draw(self, size: int, rng: np.random.Generator, skew: float | None = None) -> "Images":
        """A window, with a class mix drawn from Dirichlet(`skew`) if that is given."""
        if skew is None:
            return self[rng.choice(len(self), size, replace=False)]
        counts = rng.multinomial(size, rng.dirichlet(np.full(self.classes, skew)))
        pools = [np.flatnonzero(self.labels == label) for label in range(self.classes)]
        rows = [
            rng.choice(pool, count, replace=count > len(pool))
            for pool, count in zip(pools, counts, strict=True)
        ]
        return self[rng.permutation(np.concatenate(rows))]

    def save(self, path: Path) -> Path:
        """Write them as a labelled record."""
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, inputs=self.inputs, labels=self.labels)
        return path


@dataclass(frozen=True)
class Splits:
    """Three disjoint, shuffled sets. No model is trained on `reference` or `test`."""

    train: Images
    reference: Images
    test: Images
    cache: Path  # where things made from these images are kept
    seed: int = 0  # of the models that are trained on them

    def reseeded(self, seed: int) -> "Splits":
        """The same images, for another zoo."""
        return replace(self, cache=self.cache / f"seed-{seed}", seed=seed) if seed else self


def load(folder: Path) -> Splits:
    """Read `train/<class>/*` and `test/<class>/*`; a fifth of `train` is set aside."""
    cache = CACHE / hashlib.sha256(str(folder.resolve()).encode()).hexdigest()[:8]
    train, test = (_cached(folder / part, cache / f"{part}.npz") for part in ("train", "test"))
    return _split(train, test, cache)


def load_fashion_mnist(folder: Path, train: int = 7_500, test: int = 10_000) -> Splits:
    """Read the start of Fashion-MNIST's IDX files, padded and repeated to 3×32×32."""

    def read(part: str, count: int) -> Images:
        pixels = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        grey = np.frombuffer(pixels, np.uint8, count * 28 * 28, 16).reshape(-1, 1, 28, 28)
        inputs = np.pad(grey, [(0, 0), (0, 0), (2, 2), (2, 2)]).repeat(3, axis=1)
        return Images(inputs, np.frombuffer(labels, np.uint8, count, 8).astype(np.int64))

    return _split(read("train", train), read("t10k", test), CACHE / "fashion-mnist")


def _split(train: Images, test: Images, cache: Path) -> Splits:
    held_out = round(REFERENCE_SHARE * len(train))
    return Splits(train[held_out:], train[:held_out], test, cache)


def _cached(folder: Path, path: Path) -> Images:
    if not path.exists():
        _read(folder).save(path.with_suffix(f".{os.getpid()}.npz")).replace(path)
    with np.load(path) as arrays:
        return Images(arrays["inputs"], arrays["labels"])


def _read(folder: Path) -> Images:
    classes = sorted(each for each in folder.iterdir() if each.is_dir())
    files = [(file, label) for label, each in enumerate(classes) for file in sorted(each.iterdir())]
    pixels = np.stack([Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file, _ in files])
    images = Images(pixels.transpose(0, 3, 1, 2).copy(), np.array([label for _, label in files]))
    return images[np.random.default_rng(0).permutation(len(images))]
