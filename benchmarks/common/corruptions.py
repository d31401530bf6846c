"""Seeded image corruptions at strengths 1 (mild) to 5. Strength 0 changes nothing."""

import io
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

STRENGTHS = (1, 2, 3, 4, 5)

# Lengths are stated for 32 pixels a side, and grow with this power of a larger image's size.
_GROWTH = {"blur": 0.5, "motion": 0.5, "pixelate": 0.75, "occlusion": 1}


def corrupt(inputs: np.ndarray, kind: str, strength: int, seed: int | Generator = 0) -> np.ndarray:
    """Corrupt `uint8` NCHW images."""
    if strength == 0:
        return inputs
    change, amounts = (_CORRUPTIONS | _FOR_CHOOSING)[kind]
    amount = amounts[strength - 1] * (inputs.shape[-1] / 32) ** _GROWTH.get(kind, 0)
    changed = change(inputs / np.float32(255), amount, np.random.default_rng(seed))
    return np.ascontiguousarray((changed.clip(0, 1) * 255).round(), dtype=np.uint8)


def upside_down(inputs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(inputs[..., ::-1, :])


def shuffled_tiles(inputs: np.ndarray, seed: int | Generator = 0, across: int = 4) -> np.ndarray:
    count, channels, side, _ = inputs.shape
    tiles = inputs.reshape(count, channels, across, side // across, across, -1).swapaxes(3, 4)
    order = np.random.default_rng(seed).permutation(across**2).reshape(across, across)
    return tiles[:, :, order // across, order % across].swapaxes(3, 4).reshape(inputs.shape)


def _noise(x: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    return x + deviation * rng.standard_normal(x.shape, dtype=np.float32)


def _speckle(x: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    return x * (1 + deviation * rng.standard_normal(x.shape, dtype=np.float32))


def _impulse(x: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    draw = rng.random(x.shape, dtype=np.float32)
    return np.where(draw < share, draw < share / 2, x)


def _blur(x: np.ndarray, sigma: float, rng: Generator) -> np.ndarray:
    return ndimage.gaussian_filter(x, sigma, axes=(2, 3))


def _motion(x: np.ndarray, pixels: float, rng: Generator) -> np.ndarray:
    return ndimage.uniform_filter1d(x, int(pixels), axis=3)


def _pixelate(x: np.ndarray, cells: float, rng: Generator) -> np.ndarray:
    cell = np.arange(x.shape[-1]) * int(cells) // x.shape[-1]
    together = (cell[:, None] == cell).astype(np.float32)
    average = together / together.sum(axis=0)
    return average @ x @ average


def _jpeg(x: np.ndarray, quality: float, rng: Generator) -> np.ndarray:
    def recode(image: np.ndarray) -> np.ndarray:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=int(quality))
        return np.asarray(Image.open(file))

    images = (x * 255).round().astype(np.uint8).transpose(0, 2, 3, 1)
    return np.stack([recode(image) for image in images]).transpose(0, 3, 1, 2) / np.float32(255)


def _contrast(x: np.ndarray, kept: float, rng: Generator) -> np.ndarray:
    return kept * x + (1 - kept) * x.mean(axis=(2, 3), keepdims=True)


def _dark(x: np.ndarray, kept: float, rng: Generator) -> np.ndarray:
    return kept * x


def _glare(x: np.ndarray, added: float, rng: Generator) -> np.ndarray:
    return x + added


def _tint(x: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    return x * np.float32([1 + amount, 1, 1 - amount])[:, None, None]


def _fog(x: np.ndarray, density: float, rng: Generator) -> np.ndarray:
    spread = ndimage.zoom(np.eye(4, dtype=np.float32), (x.shape[-1] / 4, 1), order=1)
    cloud = spread @ rng.random((len(x), 1, 4, 4), dtype=np.float32) @ spread.T
    return (1 - density) * x + density * (0.4 + 0.6 * cloud)


def _rotation(x: np.ndarray, degrees: float, rng: Generator) -> np.ndarray:
    grid = np.arange(x.shape[-2] * x.shape[-1]).reshape(x.shape[-2:])
    source = ndimage.rotate(grid, degrees, reshape=False, order=0, mode="reflect")
    return x.reshape(*x.shape[:2], -1)[:, :, source]


def _occlusion(x: np.ndarray, side: float, rng: Generator) -> np.ndarray:
    starts = rng.integers(0, x.shape[-1] - int(side) + 1, (2, len(x), 1, 1))
    rows, columns = (np.arange(x.shape[-1]) >= starts) & (np.arange(x.shape[-1]) < starts + side)
    return x * ~(rows[..., :, None] & columns[..., None, :])


def _gamma(x: np.ndarray, power: float, rng: Generator) -> np.ndarray:
    return x**power


def _solarise(x: np.ndarray, level: float, rng: Generator) -> np.ndarray:
    return np.where(x > level, 1 - x, x)


def _posterise(x: np.ndarray, steps: float, rng: Generator) -> np.ndarray:
    return (x * steps).round() / steps


def _shear(x: np.ndarray, slope: float, rng: Generator) -> np.ndarray:
    rows, columns = np.indices(x.shape[-2:])
    return x[..., rows, (columns + slope * (rows - len(rows) / 2)).astype(int) % len(rows)]


_Change = Callable[[np.ndarray, float, Generator], np.ndarray]
_CORRUPTIONS: dict[str, tuple[_Change, tuple[float, ...]]] = {
    "noise": (_noise, (0.03, 0.06, 0.09, 0.13, 0.18)),
    "blur": (_blur, (0.5, 0.75, 1.0, 1.4, 1.9)),
    "contrast": (_contrast, (0.75, 0.55, 0.4, 0.3, 0.2)),
    "tint": (_tint, (0.1, 0.2, 0.35, 0.5, 0.7)),
    "pixelate": (_pixelate, (24, 18, 14, 11, 8)),
    "occlusion": (_occlusion, (6, 9, 12, 15, 18)),
    "impulse": (_impulse, (0.01, 0.025, 0.05, 0.09, 0.15)),
    "fog": (_fog, (0.2, 0.35, 0.5, 0.6, 0.7)),
    "dark": (_dark, (0.75, 0.55, 0.4, 0.3, 0.2)),
    "rotation": (_rotation, (8, 16, 25, 35, 45)),
    "motion": (_motion, (2, 3, 5, 7, 9)),
    "speckle": (_speckle, (0.08, 0.15, 0.22, 0.3, 0.4)),
    "jpeg": (_jpeg, (50, 30, 18, 10, 6)),
    "glare": (_glare, (0.1, 0.2, 0.3, 0.4, 0.5)),
}
KINDS = tuple(_CORRUPTIONS)

# A method is chosen on these, since calibration's rehearsal has nothing like them.
_FOR_CHOOSING: dict[str, tuple[_Change, tuple[float, ...]]] = {
    "gamma": (_gamma, (1.4, 2, 2.7, 3.5, 5)),
    "solarise": (_solarise, (0.9, 0.75, 0.6, 0.45, 0.3)),
    "posterise": (_posterise, (7, 4, 3, 2, 1)),
    "shear": (_shear, (0.2, 0.4, 0.6, 0.9, 1.3)),
}
