"""Measuring the plain properties of images. The cost does not grow with their size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.domain.moments import Floats

SMALLEST_SIDE = 8
NAMES = (
    *("brightness", "contrast", "warmth", "greenness", "saturation", "tilt", "hue"),
    *("sharpness", "noise", "detail", "steps", "blocks", "flat"),
    *("blank", "repeated", "motion", "height", "width", "lowest", "highest"),
)

_OVERVIEW = 48  # pixels a side, at least, that stand for a whole image
_PATCH = 160  # the side of its middle, in which single pixels are looked at
_CELLS = 8
_BLOCK = 8  # JPEG's
_LEVEL = 1 / 255
_BLANK = 0.006  # the deviation between cells

Images = NDArray[Any]
"""`(samples, channels, height, width)`"""


@dataclass(frozen=True, eq=False)
class PixelRange:
    """The values that stand for black and for white in each channel."""

    black: Floats
    white: Floats

    @classmethod
    def plain(cls, white: float) -> "PixelRange":
        return cls(np.zeros(1), np.full(1, white))

    @classmethod
    def guessed(cls, lowest: Floats, highest: Floats) -> "PixelRange":
        """From each channel's extremes in some images."""
        if lowest.min() >= 0 and (highest.max() <= 1 or 50 < highest.max() <= 255):
            return cls.plain(1 if highest.max() <= 1 else 255)
        return cls(lowest, np.where(highest > lowest, highest, lowest + 1))

    def of(self, images: Images) -> NDArray[np.float32]:
        """0 for black and 1 for white. Bands that are not red, green and blue are averaged."""
        fits = len(self.black) in (1, images.shape[1])
        black, white = (x if fits else x.mean() for x in (self.black, self.white))
        black, span = (np.float32(x).reshape(-1, 1, 1) for x in (black, white - black))
        scaled: NDArray[np.float32] = (images.astype(np.float32) - black) / span
        return scaled if images.shape[1] == 3 else scaled.mean(axis=1, keepdims=True)


class PixelMeter:
    """Give it a sequence in order: it compares each image with the one before."""

    def __init__(self, scale: PixelRange) -> None:
        self._scale = scale
        self._last: NDArray[np.float32] | None = None

    def __call__(self, images: Images) -> Floats:
        """A row for each image, and a column for each of `NAMES`."""
        count, _, height, width = images.shape
        # Odd strides meet every phase of a pattern that repeats in powers of two.
        down, across = ((max(side // _OVERVIEW, 1) - 1) | 1 for side in (height, width))
        sparse = images[..., ::down, ::across]
        overview, (rows, columns) = self._scale.of(sparse), map(_middle, (height, width))
        grey = overview.mean(axis=1)
        found = {
            **_lighting(_cells(overview)),
            **_texture(self._scale.of(images[..., rows, columns])),
            **self._movement(grey),
            "height": np.full(count, np.log2(height)),
            "width": np.full(count, np.log2(width)),
            "lowest": sparse.min(axis=(1, 2, 3)),
            "highest": sparse.max(axis=(1, 2, 3)),
        }
        return np.column_stack([found[name] for name in NAMES]).astype(np.float64)

    def _movement(self, grey: NDArray[np.float32]) -> dict[str, Any]:
        follows = self._last is not None and self._last.shape == grey.shape[1:]
        first = self._last if self._last is not None and follows else grey[0] + 0.2
        moved = np.abs(np.diff(grey, axis=0, prepend=first[None]))
        self._last = grey[-1].copy()
        return {
            # A clock in the corner of a frozen picture goes on, so a few pixels may differ.
            "repeated": (moved > _LEVEL / 8).mean(axis=(1, 2)) < 0.03,
            "motion": np.log(moved.mean(axis=(1, 2)) + _LEVEL),
        }


def _middle(side: int) -> slice:
    start = max(side - _PATCH, 0) // (2 * _BLOCK) * _BLOCK
    return slice(start, start + _PATCH)


def _cells(images: NDArray[np.float32]) -> NDArray[np.float32]:
    """Means on a coarse grid, which blur and noise leave alone: `(samples, channels, cells)`."""
    for axis in (2, 3):
        edges = np.arange(_CELLS + 1) * images.shape[axis] // _CELLS
        sizes = np.diff(edges).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        images = np.add.reduceat(images, edges[:-1], axis=axis) / sizes
    return images.reshape(*images.shape[:2], -1)


def _lighting(cells: NDArray[np.float32]) -> dict[str, Any]:
    red, green, blue = (cells[:, channel % cells.shape[1]] for channel in range(3))
    grey, warmth, greenness = cells.mean(axis=1), red - blue, green - (red + blue) / 2
    contrast = grey.std(axis=1)
    return {
        "brightness": grey.mean(axis=1),
        "contrast": np.log(contrast + _LEVEL),
        "blank": contrast < _BLANK,
        "warmth": warmth.mean(axis=1),
        "greenness": greenness.mean(axis=1),
        "saturation": np.log(np.hypot(warmth.std(axis=1), greenness.std(axis=1)) + _LEVEL),
        # These two change sign, as warmth does, when red and blue change places.
        "tilt": _correlation(warmth, grey),
        "hue": _correlation(warmth, greenness),
    }


def _correlation(some: NDArray[np.float32], others: NDArray[np.float32]) -> Any:
    some, others = (x - x.mean(axis=1, keepdims=True) for x in (some, others))
    return (some * others).mean(axis=1) / (some.std(axis=1) * others.std(axis=1) + _LEVEL**2)


def _texture(patch: NDArray[np.float32]) -> dict[str, Any]:
    grey = patch.mean(axis=1)
    both = [_along_rows(each) for each in (grey, grey.transpose(0, 2, 1))]
    # Differencing twice along each axis cancels smooth shading and straight edges.
    grain = np.square(np.diff(np.diff(patch, 2, axis=2), 2, axis=3)).mean(axis=1) / 36
    energies = _by_block(grain)
    return {
        **{name: (both[0][name] + both[1][name]) / 2 for name in both[0]},
        "noise": np.log(np.sqrt(np.quantile(energies, 0.25, axis=1)) + _LEVEL / 2),
        "detail": np.log(np.sqrt(energies.mean(axis=1)) + _LEVEL / 2),
        "flat": (energies < (_LEVEL / 20) ** 2).mean(axis=1),
    }


def _by_block(values: NDArray[np.float32]) -> NDArray[np.float32]:
    count, height, width = values.shape
    side = min(max(min(height, width) // 5, 3), 12)
    down, across = height // side, width // side
    blocks = values[:, : down * side, : across * side].reshape(count, down, side, across, side)
    means: NDArray[np.float32] = blocks.mean(axis=(2, 4)).reshape(count, -1)
    return means


def _along_rows(grey: NDArray[np.float32]) -> dict[str, Any]:
    near, far = np.abs(np.diff(grey, axis=2)), grey[..., 4:] - grey[..., :-4]
    fine, coarse = (np.sqrt(np.square(x).mean(axis=(1, 2))) for x in (near, far))
    # Capped, so that a faint grid shows beside strong edges.
    by_column = np.minimum(near, 12 * _LEVEL).mean(axis=1)
    neighbours = np.maximum(by_column[:, :-2], by_column[:, 2:])
    on_grid = np.arange(by_column.shape[1]) % _BLOCK == _BLOCK - 1
    inside = by_column[:, ~on_grid].mean(axis=1)
    edges = by_column[:, on_grid].mean(axis=1) if on_grid.any() else inside
    return {
        "sharpness": np.log((fine + _LEVEL / 8) / (coarse + _LEVEL / 4)),
        "steps": (by_column[:, 1:-1] < 0.1 * neighbours - _LEVEL / 20).mean(axis=1),
        "blocks": np.log((edges + _LEVEL / 4) / (inside + _LEVEL / 4)),
    }
