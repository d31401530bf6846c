"""Photographs as square `uint8` arrays, decoded once and cached."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.common.images import CACHE, Images

NORMALISE = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def read(name: str, files: Sequence[tuple[Path, int]], side: int) -> Images:
    """These files with their labels, shuffled."""
    path = CACHE / "photos" / f"{name}-{side}.npz"
    if not path.exists():
        pixels = np.stack([_square(file, side) for file, _ in files]).transpose(0, 3, 1, 2)
        images = Images(pixels.copy(), np.array([label for _, label in files]))
        images[np.random.default_rng(0).permutation(len(images))].save(path)
    with np.load(path) as arrays:
        return Images(arrays["inputs"], arrays["labels"])


def _square(file: Path, side: int) -> Image.Image:
    with Image.open(file) as image:
        return ImageOps.fit(image.convert("RGB"), (side, side))
