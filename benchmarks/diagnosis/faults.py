"""Image faults at two strengths, each with the first causes that count as right."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from benchmarks.common.corruptions import corrupt, shuffled_tiles, upside_down

STRENGTHS = ("mild", "strong")

Apply = Callable[[np.ndarray, int, Generator], np.ndarray]


class Fault(NamedTuple):
    apply: Apply  # takes 0 for mild and 1 for strong
    causes: tuple[str, ...]  # a property, then its direction or its subject
    per_image: bool = True  # whether it can befall a part of a window


def _common(kind: str, *causes: str) -> Fault:
    return Fault(lambda x, strong, rng: corrupt(x, kind, (2, 4)[strong], rng), causes)


def _own(change: Callable[..., np.ndarray], amounts: tuple[float, float], *causes: str) -> Fault:
    def apply(x: np.ndarray, strong: int, rng: Generator) -> np.ndarray:
        changed = change(x / np.float32(255), amounts[strong], rng)
        return np.ascontiguousarray((changed.clip(0, 1) * 255).round(), np.uint8)

    return Fault(apply, causes)


def _shot(x: np.ndarray, photons: float, rng: Generator) -> np.ndarray:
    return rng.poisson(x * photons) / photons


def _defocus(x: np.ndarray, radius: float, rng: Generator) -> np.ndarray:
    radius *= (x.shape[-1] / 32) ** 0.5
    reach = np.arange(-int(radius), int(radius) + 1)
    disc = (np.hypot(*np.meshgrid(reach, reach)) <= radius).astype(np.float32)
    return ndimage.convolve(x, (disc / disc.sum())[None, None])


def _sharpened(x: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    return x + amount * (x - ndimage.gaussian_filter(x, 1.5, axes=(2, 3)))


def _enlarged(x: np.ndarray, factor: float, rng: Generator) -> np.ndarray:
    source = np.arange(x.shape[-1]) // int(factor) * int(factor)
    return x[..., source, :][..., source]


def _green(x: np.ndarray, added: float, rng: Generator) -> np.ndarray:
    return x + added * np.float32([-0.5, 1, -0.5])[:, None, None]


def _saturation(x: np.ndarray, kept: float, rng: Generator) -> np.ndarray:
    return kept * x + (1 - kept) * x.mean(axis=1, keepdims=True)


def _harsh(x: np.ndarray, gain: float, rng: Generator) -> np.ndarray:
    grey = x.mean(axis=1, keepdims=True)
    return x + (gain - 1) * (grey - grey.mean(axis=(2, 3), keepdims=True))


def _covered(x: np.ndarray, level: float, rng: Generator) -> np.ndarray:
    return level + 0.005 * rng.standard_normal(x.shape, dtype=np.float32)


def _frozen(x: np.ndarray, strong: int, rng: Generator) -> np.ndarray:
    """For the second half of the window, or for all of it."""
    return x[np.minimum(np.arange(len(x)), 0 if strong else len(x) // 2)]


def _swapped(x: np.ndarray, strong: int, rng: Generator) -> np.ndarray:
    return np.ascontiguousarray(x[:, ::-1])


def _unnormalised(x: np.ndarray, strong: int, rng: Generator) -> np.ndarray:
    return x.astype(np.float32) / (1 if strong else 255)


def _rearranged(x: np.ndarray, strong: int, rng: Generator) -> np.ndarray:
    return upside_down(x) if strong else np.ascontiguousarray(x.swapaxes(2, 3))


FOR_CHOOSING = {
    "Gaussian noise": _common("noise", "noise up"),
    "Gaussian blur": _common("blur", "sharpness down"),
    "low contrast": _common("contrast", "contrast down"),
    "red tint": _common("tint", "colour warmth"),
    "gamma": _common("gamma", "brightness down"),
    "vivid": _own(_saturation, (1.8, 3), "colour saturation"),
    "pixelation": _common("pixelate", "resolution down"),
    "shear": _common("shear", "content changed"),
    "shuffled tiles": Fault(lambda x, strong, rng: shuffled_tiles(x, 1, 2), ("content changed",)),
}

HELD_OUT = {
    "dim light": _common("dark", "brightness down"),
    "glare": _common("glare", "brightness up"),
    "fog": _common("fog", "contrast down", "brightness up"),
    "harsh contrast": _own(_harsh, (1.6, 2.5), "contrast up"),
    "green cast": _own(_green, (0.05, 0.12), "colour greenness"),
    "faded colour": _own(_saturation, (0.4, 0), "colour saturation"),
    "impulse noise": _common("impulse", "noise up"),
    "speckle": _common("speckle", "noise up"),
    "shot noise": _own(_shot, (200, 30), "noise up"),
    "motion blur": _common("motion", "sharpness down"),
    "defocus": _own(_defocus, (1.5, 3), "sharpness down"),
    "oversharpening": _own(_sharpened, (1, 2.5), "sharpness up"),
    "enlarged from low resolution": _own(_enlarged, (2, 4), "resolution down"),
    "sideways, upside down": Fault(_rearranged, ("content changed",)),
}

RECOGNISED = {
    "JPEG": _common("jpeg", "compression up"),
    "red and blue swapped": Fault(_swapped, ("colour channel_order",)),
    "not normalised": Fault(_unnormalised, ("normalisation changed",), per_image=False),
    "frozen": Fault(_frozen, ("frozen up",), per_image=False),
    "covered lens": _own(_covered, (0.2, 0.02), "blank up"),
}
"""Each has a check written for it, so it is in both sets, on other pictures and models."""
