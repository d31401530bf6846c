"""Padded inputs, and comparing what they measure."""

import numpy as np

from monitor.domain.records import Batch
from tests.models import rig

LENGTHS = np.array([5, 12, 7, 3, 9, 12])
TOKENS = np.random.default_rng(0).integers(1, 50, (len(LENGTHS), LENGTHS.max()))


def load(name, **entry):
    return rig.load(f"tests.models.inputs.nets:{name}", **entry)


def padded(width, left=False):
    """The same sentences at any width, and their mask."""
    ids = np.zeros((len(LENGTHS), width), np.int64)
    for row, tokens, length in zip(ids, TOKENS, LENGTHS, strict=True):
        row[width - length if left else 0 :][:length] = tokens[:length]
    return ids, (ids != 0).astype(np.int64)


def unpadded():
    return [Batch(row[None, :length]) for row, length in zip(TOKENS, LENGTHS, strict=True)]


def on_canvas(images, side):
    height, width = images.shape[2:]
    canvas = np.zeros((*images.shape[:2], side, side), images.dtype)
    mask = np.zeros((len(images), side, side), np.int64)
    canvas[..., :height, :width], mask[:, :height, :width] = images, 1
    return {"pixel_values": canvas, "pixel_mask": mask}


def assert_same(seen, expected, tolerance=1e-4):
    """Takes two measurements, or two sets of moments."""
    for name in ("count", "mean", "var"):
        np.testing.assert_allclose(getattr(seen, name), getattr(expected, name), 1e-3, tolerance)
