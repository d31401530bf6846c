"""Synthetic shifts of images, signals, tables and text. A strength runs from 0 to 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from monitor.domain.records import MASKS, as_text, is_text

Array = NDArray[Any]
Change = Callable[[Array, float, Generator], Array]

_MOST_CHANNELS = 4  # a longer axis is taken for space or time


def can_shift(name: str, samples: Array) -> bool:
    """Masks, token ids and categories have no values in between."""
    has_amounts = samples.ndim > 1 and (samples.dtype == np.uint8 or samples.dtype.kind == "f")
    return name not in MASKS and (has_amounts or is_text(samples))


def shifted(samples: Array, turn: int, strength: float, rng: Generator) -> Array:
    """The kinds of shift that suit these samples take turns."""
    if is_text(samples):
        return _TEXT[turn % len(_TEXT)](samples, strength, rng)
    kinds = _SPATIAL if samples.ndim > 2 and _space(samples) else _COLUMNS
    changed = kinds[turn % len(kinds)](samples.astype(np.float32), strength, rng)
    if samples.dtype == np.uint8:
        changed = changed.clip(0, 255).round()
    return changed.astype(samples.dtype)


def _space(x: Array) -> tuple[int, ...]:
    return tuple(axis for axis in range(1, x.ndim) if x.shape[axis] > _MOST_CHANNELS)


def _blur(x: Array, strength: float, rng: Generator) -> Array:
    from scipy.ndimage import gaussian_filter

    widths = [strength * np.sqrt(x.shape[axis]) / 3 for axis in _space(x)]
    blurred: Array = gaussian_filter(x, widths, axes=_space(x))
    return blurred


def _noise(x: Array, strength: float, rng: Generator) -> Array:
    noisy: Array = x + 0.7 * strength * x.std() * rng.standard_normal(x.shape, np.float32)
    return noisy


def _fade(x: Array, strength: float, rng: Generator) -> Array:
    faded: Array = x + 0.85 * strength * (x.mean(axis=_space(x), keepdims=True) - x)
    return faded


def _tint(x: Array, strength: float, rng: Generator) -> Array:
    shape = [1 if axis in _space(x) else x.shape[axis] for axis in range(1, x.ndim)]
    gain, offset = strength * rng.uniform(-1, 1, (2, *shape))
    tinted: Array = x + 0.7 * gain * (x - x.mean()) + 1.2 * offset * x.std()
    return tinted


def _coarsen(x: Array, strength: float, rng: Generator) -> Array:
    for axis in _space(x):
        cell = 1 + strength * np.sqrt(x.shape[axis]) / 2
        x = x.take((np.arange(x.shape[axis]) // cell * cell).astype(np.int64), axis)
    return x


def _cover(x: Array, strength: float, rng: Generator) -> Array:
    fill = x.min()
    for sample in x:
        patch = [slice(None)] * sample.ndim
        for axis in _space(x):
            side = round(0.6 * np.sqrt(strength) * x.shape[axis])
            start = rng.integers(x.shape[axis] - side + 1)
            patch[axis - 1] = slice(start, start + side)
        sample[tuple(patch)] = fill
    return x


def _in_some_columns(fault: Callable[[Array, Generator], Array]) -> Change:
    def change(x: Array, strength: float, rng: Generator) -> Array:
        rows = x.reshape(len(x), -1)
        some = rng.permutation(rows.shape[1])[: int(np.ceil(0.7 * strength * rows.shape[1]))]
        rows[:, some] = fault(rows[:, some], rng)
        return rows.reshape(x.shape)

    return change


def _deviations(columns: Array) -> Array:
    """Of the values that are not missing."""
    deviations: Array = np.ma.masked_invalid(columns).std(axis=0).filled(0)
    return deviations


def _without(pieces: Callable[[str], list[str]], glue: str, most: float) -> Change:
    def change(texts: Array, strength: float, rng: Generator) -> Array:
        kept = ([p for p in pieces(text) if rng.random() > most * strength] for text in texts)
        return as_text([glue.join(some) or text for some, text in zip(kept, texts, strict=True)])

    return change


_SPATIAL = (_blur, _noise, _fade, _coarsen, _tint, _cover)
_COLUMNS = (
    _in_some_columns(lambda x, rng: x + 1.5 * _deviations(x) * rng.standard_normal(x.shape[1])),
    _in_some_columns(lambda x, rng: x + _deviations(x) * rng.standard_normal(x.shape)),
    _in_some_columns(lambda x, rng: rng.permutation(x)),
)
_TEXT = (_without(list, "", 0.25), _without(str.split, " ", 0.7))
