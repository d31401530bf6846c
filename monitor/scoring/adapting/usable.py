"""Telling inputs that carry a signal from those of a blank or frozen source."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.domain.records import Batch, is_text
from monitor.scoring.adapting.samples import take

FEWEST_SAMPLES = 64

_BLANK_LEVELS = 1.5  # the deviation of an image, in levels of 255
_REPEATED = 0.05  # the share of the inputs that one sample may make up
_MOST_VALUES = 4096
_FEWEST_VALUES = 256
_LEAST_STRUCTURE = 1.5


class NotAdapted(Exception):
    """Its message is a clause that says why."""


def usable(batches: Sequence[Batch]) -> list[Batch]:
    """Without the blank and the repeated samples. Raises `NotAdapted` if too few are left."""
    rows = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
    if len(rows) < FEWEST_SAMPLES:
        raise NotAdapted(f"adapting takes {FEWEST_SAMPLES} samples, and there are {len(rows)}")
    images = [_image(row) for row in rows]
    blank = np.array([image is not None and _is_blank(image) for image in images])
    digests = [_digest(row) for row in rows]
    copies = Counter(digests)
    frozen = ~blank & (np.array([copies[each] for each in digests]) > _REPEATED * len(rows))
    kept = np.flatnonzero(~blank & ~frozen)
    if len(kept) < max(len(rows) / 2, FEWEST_SAMPLES):
        fault = "blank" if blank.sum() > frozen.sum() else "frozen on the same few samples"
        raise NotAdapted(f"the inputs are {fault}, which no model could serve")
    if noisy := _only_noise([x for row in kept if (x := images[row]) is not None]):
        raise NotAdapted(f"the inputs are {noisy} but for noise, which no model could serve")
    return take(batches, kept)


def _image(row: Batch) -> NDArray[Any] | None:
    """The first input, in one channel and thinned, if it has two axes of space."""
    sample: NDArray[Any] = row.arrays[0]
    space = [axis for axis, size in enumerate(sample.shape) if size > 4]
    if len(space) != 2 or not (sample.dtype == np.uint8 or sample.dtype.kind == "f"):
        return None
    sample = np.moveaxis(sample, space, (0, 1))
    step = int(np.ceil(np.sqrt(sample.shape[0] * sample.shape[1] / _MOST_VALUES)))
    thinned = sample[::step, ::step]
    return thinned.reshape(thinned.shape[0] * thinned.shape[1], -1)


def _is_blank(image: NDArray[Any]) -> bool:
    limit = _BLANK_LEVELS if image.dtype == np.uint8 else 1e-4 * np.abs(image).max()
    return bool(image.std(axis=0).max() <= limit)


def _digest(row: Batch) -> bytes:
    parts = (repr(x.tolist()).encode() if is_text(x) else x.tobytes() for x in row.arrays)
    return hashlib.sha256(b"".join(parts)).digest()


def _only_noise(images: Sequence[NDArray[Any]]) -> str | None:
    """The fault, if the images differ from their mean by nothing but independent noise.

    Two draws of noise in `d` pixels correlate with a variance of `1 / d`. Real scenes resemble
    one another far more, or far less, than that.
    """
    if len({x.shape for x in images}) != 1 or len(images[0]) < _FEWEST_VALUES:
        return None
    grey = np.stack([x.mean(axis=1, dtype=np.float64) for x in images])
    scene = grey.mean(axis=0)
    changes = grey - scene
    unit = changes / np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-30)
    # A pixel at the end of its range has less noise, and counts for less.
    spread = np.square(unit).mean(axis=0)
    if (unit @ unit.T)[np.triu_indices(len(unit), 1)].var() > _LEAST_STRUCTURE * spread @ spread:
        return None
    return "frozen" if scene.std() > changes.std() else "blank"
