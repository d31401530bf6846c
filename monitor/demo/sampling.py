"""How the shipped images were drawn: `python -m monitor.demo.sampling FOLDER` draws them again.

FOLDER holds Fashion-MNIST's four IDX files, as Debian's `dataset-fashion-mnist` installs them.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from monitor.demo.data import CLASSES, FOLDER, Images

SPLITS = {"train": ("train", 400), "held_out": ("t10k", 240)}  # IDX prefix, images per class


def draw(folder: Path, prefix: str, per_class: int) -> Images:
    """The first images of each class, shuffled."""
    pixels = gzip.decompress((folder / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    classes = gzip.decompress((folder / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
    inputs = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 1, 28, 28)
    labels = np.frombuffer(classes, np.uint8, offset=8).astype(np.int64)
    rows = [np.flatnonzero(labels == label)[:per_class] for label in range(len(CLASSES))]
    return Images(inputs, labels)[np.random.default_rng(0).permutation(np.concatenate(rows))]


if __name__ == "__main__":
    for split, (prefix, per_class) in SPLITS.items():
        images = draw(Path(sys.argv[1]), prefix, per_class)
        np.savez_compressed(FOLDER / f"{split}.npz", inputs=images.inputs, labels=images.labels)
