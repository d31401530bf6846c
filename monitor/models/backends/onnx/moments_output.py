"""The output that `instrument` adds to a graph: float32, with a row for each sample.

    format | n | n words of description | each layer's count | channels' means | channels' variances

The description is a `Description` as zlib-compressed JSON, two bytes to a word.
Every row carries it, since a server may split a batch by rows and swap models between any two
calls, and its clients have no model file to read. Moments are standardised, as in `domain.moments`.
"""

import json
import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.moments import Layer

MOMENTS = "drift_moments"
"""The output's name."""

_FORMAT = 7_230_001  # exact in float32, and unlike any logit
_MAX_DESCRIPTION_BYTES = 1 << 20

Rows = NDArray[np.float32]


class ScoresOutput(NamedTuple):
    """The output that holds a score for each class."""

    name: str
    width: int
    place: int = 0  # among the outputs that fit, for clients that get them without names

    def fits(self, output: NDArray[Any]) -> bool:
        return output.dtype.kind == "f" and math.prod(output.shape[1:]) == self.width


@dataclass(frozen=True)
class Description:
    version: str
    layers: tuple[Layer, ...]  # one for each call of a layer
    first_input: str
    channels_last: tuple[str, ...]  # the inputs that are images with their channels last
    scores: ScoresOutput | None

    def columns(self) -> Rows:
        layers = [[layer.name, layer.channels, layer.anchored] for layer in self.layers]
        fields = [self.version, layers, self.first_input, self.channels_last, self.scores]
        data = zlib.compress(json.dumps(fields).encode(), 9)
        words = np.frombuffer(data + bytes(len(data) % 2), "<u2")
        return np.array([_FORMAT, len(words), *words], np.float32)


class MomentRows(NamedTuple):
    description: Description
    counts: Rows  # (samples, layers)
    mean: Rows  # (samples, channels)
    var: Rows


def is_moments(array: NDArray[Any]) -> bool:
    return array.ndim == 2 and array.shape[1] > 1 and array[:1, 0].tolist() == [_FORMAT]


def read_moment_rows(rows: Rows) -> MomentRows:
    """Raises `ValueError`."""
    if not is_moments(rows):
        raise ValueError(f"this is not the {MOMENTS} output of an instrumented model, in float32")
    end = 2 + int(rows[0, 1])
    if not (rows[:, :end] == rows[0, :end]).all():
        raise ValueError("these rows come from different models")
    description = _described(rows[0, 2:end].astype("<u2").tobytes())
    layers, channels = len(description.layers), sum(each.channels for each in description.layers)
    if rows.shape[1] != end + layers + 2 * channels:
        raise ValueError(f"{rows.shape[1]} columns do not fit the layers that they describe")
    return MomentRows(description, *np.split(rows[:, end:], [layers, layers + channels], axis=1))


@lru_cache(maxsize=64)
def _described(data: bytes) -> Description:
    try:
        text = zlib.decompressobj().decompress(data, _MAX_DESCRIPTION_BYTES)
    except zlib.error:
        raise ValueError("the description of the layers is damaged") from None
    version, listed, first_input, channels_last, scores = json.loads(text)
    layers = tuple(Layer(name, size, anchored=anchored) for name, size, anchored in listed)
    scores = scores and ScoresOutput(*scores)
    return Description(version, layers, first_input, tuple(channels_last), scores)
