"""Samples as people look at them: images as pictures, rows as named values, text as text."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from monitor.config.manifest import ModelEntry, Preprocess
from monitor.config.stream.records import DecodeSettings, Feature
from monitor.domain.records import MASKS, Batch

THUMBNAIL = 192
"""The longer side of a picture, in pixels."""

MAX_TEXT = 2000
MAX_FIELDS = 200

_LOSSLESS_SIDE = 64  # JPEG's blocks would show in an image this small
_SMALLEST_SIDE = 8
_LISTED_NUMBERS = 64
_OVERSHOOT = 0.25  # of the pixels' range: resizing and noise take floats a little outside it

Array = NDArray[Any]


@dataclass(frozen=True)
class Shown:
    """One sample. Nothing in it is escaped."""

    image: str | None = None  # a data URL
    text: str | None = None
    fields: dict[str, str] = field(default_factory=dict)


def show(
    batches: Sequence[Batch],
    decoding: DecodeSettings,
    entry: ModelEntry | None,
    side: int = THUMBNAIL,
    *,
    whole: bool = False,
) -> list[Shown]:
    """Each sample in order. Pictures of one call share their scale, so a dark one looks dark.

    Long texts and wide rows are cut, unless they are wanted `whole`.
    """
    max_text, max_fields = (None, None) if whole else (MAX_TEXT, MAX_FIELDS)
    shown = []
    for sample, picture in zip(_singles(batches), pictures(batches, entry), strict=True):
        texts, fields = [], dict[str, str]()
        for name, value in _inputs(sample).items():
            if isinstance(value, str):
                texts.append(_shortened(value, max_text))
            elif picture is None or value.ndim < 2:
                fields |= dict(islice(_fields(name, value, decoding.features), max_fields))
        image = None if picture is None else data_url(picture, side)
        shown.append(Shown(image, "\n\n".join(texts) if texts else None, fields))
    return shown


def pictures(batches: Sequence[Batch], entry: ModelEntry | None) -> Iterator[Image.Image | None]:
    """Each sample's first image at its full size, or None if it has none."""
    layout, steps = (entry.layout, entry.preprocess) if entry else ("NCHW", Preprocess())
    images = [_image(each, (each.layout or layout) == "NHWC") for each in _singles(batches)]
    floats = [x for x in images if x is not None and x.dtype != np.uint8]
    ranges = [(x.min(), x.max()) for x in (_denormalised(x, steps) for x in floats)]
    low, high = _scale(np.array(ranges or [(0, 1)]))
    for image in images:
        if image is None:
            yield None
            continue
        if image.dtype != np.uint8:
            image = np.round(
                255 * np.clip((_denormalised(image, steps) - low) / (high - low), 0, 1)
            )
        pixels = np.ascontiguousarray(image.transpose(1, 2, 0), np.uint8)
        yield Image.fromarray(pixels if len(image) == 3 else pixels[..., 0])


def data_url(picture: Image.Image, side: int) -> str:
    small, file = picture.copy(), io.BytesIO()
    small.thumbnail((side, side))
    kind = "png" if max(small.size) <= _LOSSLESS_SIDE else "jpeg"
    small.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _singles(batches: Sequence[Batch]) -> Iterator[Batch]:
    return (batch[row : row + 1] for batch in batches for row in range(len(batch)))


def _inputs(sample: Batch) -> dict[str, Any]:
    return {name: samples[0] for name, samples in sample.named.items() if name not in MASKS}


def _image(sample: Batch, channels_last: bool) -> Array | None:
    """Grey or RGB, channels first. Of other bands, the first three or the first stand for all."""
    for value in _inputs(sample).values():
        if not isinstance(value, np.ndarray) or value.ndim not in (2, 3):
            continue
        image = value[None] if value.ndim == 2 else value
        image = image.transpose(2, 0, 1) if channels_last and value.ndim == 3 else image
        if min(image.shape[1:]) >= _SMALLEST_SIDE:
            return image[: 3 if len(image) >= 3 else 1]
    return None


def _denormalised(image: Array, steps: Preprocess) -> Array:
    """Floats have been through the manifest's steps already."""
    values = image.astype(np.float32)
    if {len(steps.mean), len(steps.std)} <= {1, len(image)}:
        values = values * np.reshape(steps.std, (-1, 1, 1)) + np.reshape(steps.mean, (-1, 1, 1))
    return values[::-1] if steps.channel_order == "bgr" else values


def _scale(ranges: Array) -> tuple[float, float]:
    """The values that are black and white: 0 and 1, unless the images go well beyond those."""
    low, high = float(ranges.min()), float(ranges.max())
    if (low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT) or low == high:
        return 0.0, 1.0
    return min(low, 0.0), high


def _fields(name: str, value: Array, features: Sequence[Feature]) -> Iterator[tuple[str, str]]:
    widths = [len(each.categories) if each.one_hot else 1 for each in features]
    if features and value.shape == (sum(widths),):
        columns = np.split(value, np.cumsum(widths)[:-1])
        yield from ((each.name, _cell(x, each)) for each, x in zip(features, columns, strict=True))
    elif value.ndim == 1 and value.dtype.kind == "f" and not name:
        yield from ((f"feature {index}", f"{x:.6g}") for index, x in enumerate(value))
    else:
        numbers = " ".join(f"{x:.6g}" for x in value.flat[:_LISTED_NUMBERS])
        more = f" … ({' × '.join(map(str, value.shape))})" * (value.size > _LISTED_NUMBERS)
        yield name or "values", numbers + more


def _cell(columns: Array, feature: Feature) -> str:
    """Undoes what `records.features` did. A missing value shows as its fill."""
    values = columns.astype(np.float64) * feature.std + feature.mean
    if not feature.categories:
        # Float32 inputs keep about seven digits of the feature's mean, so no more are shown.
        noise = 1e-6 * max(abs(feature.mean), abs(values[0]), 1e-30)
        digits = -int(np.ceil(np.log10(noise)))
        return np.format_float_positional(round(values[0], digits) + 0.0, trim="-")
    if feature.one_hot:
        index = int(values.argmax()) if values.max() > 0.5 else -1
    else:
        index = round(values[0]) if abs(values[0] - round(values[0])) < 1e-3 else -1
    return feature.categories[index] if 0 <= index < len(feature.categories) else "(other)"


def _shortened(text: str, most: int | None) -> str:
    text = text.encode(errors="replace").decode()  # JSON and files refuse a lone surrogate
    return text if most is None or len(text) <= most else f"{text[:most]}…"
