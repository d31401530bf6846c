"""What can go wrong between a scene and its pixels. Images are NCHW floats from 0 to 1."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.float32]


class Operation(NamedTuple):
    apply: Callable[[Pixels, float, Generator], Pixels]
    amounts: tuple[float, ...]  # from the mildest up


def _along(x: Pixels, rows: Pixels | None, columns: Pixels | None) -> Pixels:
    x = x if rows is None else rows @ x
    return x if columns is None else (x.reshape(-1, x.shape[3]) @ columns.T).reshape(x.shape)


def _averages(weights: NDArray[np.generic]) -> Pixels:
    floats = weights.astype(np.float32)
    shares: Pixels = floats / floats.sum(axis=1, keepdims=True)
    return shares


def _gaussian(size: int, sigma: float) -> Pixels:
    gaps = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    return _averages(np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4))


def _blur(x: Pixels, sigma: float, rng: Generator) -> Pixels:
    return _along(x, _gaussian(x.shape[2], sigma), _gaussian(x.shape[3], sigma))


def _smear_across(x: Pixels, sigma: float, rng: Generator) -> Pixels:
    return _along(x, None, _gaussian(x.shape[3], sigma))


def _smear_down(x: Pixels, sigma: float, rng: Generator) -> Pixels:
    return _along(x, _gaussian(x.shape[2], sigma), None)


def _pixelate(x: Pixels, cell: float, rng: Generator) -> Pixels:
    cells = (np.arange(size) // cell for size in x.shape[2:])
    rows, columns = (_averages(np.equal.outer(each, each)) for each in cells)
    return _along(x, rows, columns)


def _fade(x: Pixels, share: float, rng: Generator) -> Pixels:
    faded: Pixels = (1 - share) * x + share * x.mean(axis=(2, 3), keepdims=True)
    return faded


def _desaturate(x: Pixels, share: float, rng: Generator) -> Pixels:
    pale: Pixels = (1 - share) * x + share * x.mean(axis=1, keepdims=True)
    return pale


def _haze(x: Pixels, amount: float, rng: Generator) -> Pixels:
    """Smooth patches of light, about three to a side."""
    places = (np.linspace(0, 3, size)[:, None] - np.arange(4) for size in x.shape[2:])
    rows, columns = (np.maximum(1 - np.abs(each), 0).astype(np.float32) for each in places)
    patches = rng.random((len(x), 1, 4, 4), np.float32) - 0.5
    hazy: Pixels = x + amount * (rows @ patches @ columns.T)
    return hazy


def _flicker(x: Pixels, amount: float, rng: Generator) -> Pixels:
    return x + amount * (rng.random((len(x), 1, 1, 1), np.float32) - 0.5)


def _noise(x: Pixels, deviation: float, rng: Generator) -> Pixels:
    return x + deviation * rng.standard_normal(x.shape, np.float32)


def _dead_pixels(x: Pixels, share: float, rng: Generator) -> Pixels:
    draw = rng.random(x.shape, np.float32)
    return np.where(draw < share, draw < share / 2, x)


def _compress(x: Pixels, quality: float, rng: Generator) -> Pixels:
    if x.shape[1] not in (1, 3):
        return x
    recoded = np.empty_like(x)
    for image, out in zip((255 * x.clip(0, 1) + 0.5).astype(np.uint8), recoded, strict=True):
        file = io.BytesIO()
        picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
        picture.save(file, "JPEG", quality=int(quality))
        out[:] = np.atleast_3d(np.asarray(Image.open(file))).transpose(2, 0, 1)
    return recoded / np.float32(255)


_WIDTHS = (0.45, 0.6, 0.8, 1.1, 1.5, 2.0, 2.8, 4.0, 6.0)

BEFORE_TONE = {
    "inversion": Operation(lambda x, amount, rng: 1 - x, (1,)),
    "blur": Operation(_blur, _WIDTHS),
    "horizontal blur": Operation(_smear_across, _WIDTHS),
    "vertical blur": Operation(_smear_down, _WIDTHS),
    "pixelation": Operation(_pixelate, (1.5, 2, 3, 4, 6, 8, 12, 16)),
    "fading": Operation(_fade, (0.3, 0.5, 0.65, 0.8)),
    "loss of colour": Operation(_desaturate, (0.4, 0.7, 1)),
    "haze": Operation(_haze, (0.25, 0.5, 0.8, 1.3, 2)),
    "flicker": Operation(_flicker, (0.2, 0.4, 0.8)),
    "noise": Operation(_noise, (0.01, 0.02, 0.035, 0.06, 0.09, 0.13, 0.19, 0.28, 0.42)),
}
AFTER_TONE = {
    "dead pixels": Operation(_dead_pixels, (0.003, 0.01, 0.025, 0.05, 0.1, 0.18)),
    "compression": Operation(_compress, (60, 35, 20, 12, 7, 4)),
}
OPERATIONS = BEFORE_TONE | AFTER_TONE
"""In the order in which they are applied."""
