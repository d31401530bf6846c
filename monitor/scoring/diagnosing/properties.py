"""The plain properties of batches, by whichever route the samples reach the model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.diagnosis.inputs import arrays, pixels, tokens
from monitor.diagnosis.inputs.pixels import SMALLEST_SIDE, PixelMeter, PixelRange
from monitor.diagnosis.inputs.tables import TableColumn, columns_for, row_properties
from monitor.diagnosis.usual import Form, Usual
from monitor.domain.errors import BadRecord
from monitor.domain.moments import Floats, Integers
from monitor.domain.records import MASKS, Batch
from monitor.domain.signals import Signal
from monitor.scoring.scorer import Scorer

_WIDEST_ROW = 512  # of features without names; wider ones are an embedding or a signal
_AT_ONCE = 64


class PropertyRows(NamedTuple):
    """Of consecutive samples."""

    form: Form
    names: tuple[str, ...]
    values: Floats
    texts: Sequence[Integers] = ()  # their tokens


class PropertyReader:
    """Reads one sequence, in order."""

    def __init__(self, scorer: Scorer, usual: Usual | None = None) -> None:
        """Without `usual`, the scale of float images is the manifest's, or else is guessed."""
        scale, vocabulary = (usual.scale, usual.vocabulary) if usual else (None, None)
        self._model, self._entry = scorer.model, scorer.entry
        self.columns: Sequence[TableColumn] = [
            TableColumn(f.name, f.mean, f.std, f.categories, f.one_hot, f.fill_value)
            for f in scorer.features
        ]
        self.scale = scale or self._stated_scale()
        self._vocabulary = np.zeros(0, np.int64) if vocabulary is None else vocabulary
        self._pixels = PixelMeter(PixelRange.plain(255))
        self._tensors: PixelMeter | None = None

    def as_sent(self, batches: Sequence[Batch]) -> list[PropertyRows]:
        """Of images before preprocessing. Empty unless all the samples are such."""
        found = [self._raw_images(batch) for batch in batches]
        if not all(found):
            return []
        return [
            PropertyRows(Form.PIXELS, pixels.NAMES, self._pixels(images[start : start + _AT_ONCE]))
            for stacks in found
            for images in stacks
            for start in range(0, len(images), _AT_ONCE)
        ]

    def as_fed(self, batches: Sequence[Batch]) -> list[PropertyRows]:
        """Of what the network is given. Empty if the model refuses the samples."""
        missing = np.concatenate(
            [each.shares.get(Signal.MISSING_VALUES, np.zeros(len(each))) for each in batches]
        )
        found, start = [], 0
        with suppress(BadRecord), np.errstate(all="ignore"):
            for values, real in self._model.first_inputs(batches):
                if self.scale is None and (images := _as_images(values)) is not None:
                    self.scale = self._guessed_scale(batches, images.shape[1])
                found.append(self._read(values, real, missing[start : start + len(values)]))
                start += len(values)
            return found
        return []

    def _read(self, values: NDArray[Any], real: NDArray[Any] | None, gaps: Floats) -> PropertyRows:
        if values.ndim == 2 and values.dtype.kind == "i":
            texts = list(values) if real is None else [*map(np.extract, real, values)]
            rows = tokens.token_properties(texts, self._vocabulary)
            return PropertyRows(Form.TOKENS, tokens.NAMES, rows, texts)
        if self.scale and (images := _as_images(values)) is not None:
            self._tensors = self._tensors or PixelMeter(self.scale)
            return PropertyRows(Form.TENSORS, pixels.NAMES, self._tensors(self._as_rgb(images)))
        if values.ndim == 2 and (self.columns or values.shape[1] <= _WIDEST_ROW):
            self.columns = columns_for(values.shape[1], self.columns)
            named = row_properties(values.astype(np.float64), self.columns, gaps)
            return PropertyRows(Form.ROWS, tuple(named), np.column_stack([*named.values()]))
        return PropertyRows(Form.ARRAYS, arrays.NAMES, arrays.array_properties(values))

    def _raw_images(self, batch: Batch) -> list[NDArray[Any]]:
        samples = next((x for name, x in batch.named.items() if name not in MASKS), ())
        stacks = [each[None] for each in samples] if isinstance(samples, tuple) else [samples]
        if any(each.dtype != np.uint8 or each.ndim not in (3, 4) for each in stacks):
            return []
        is_last = (batch.layout or self._entry.layout) == "NHWC"
        stacks = [
            x[:, None] if x.ndim == 3 else x.transpose(0, 3, 1, 2) if is_last else x for x in stacks
        ]
        return stacks if all(min(x.shape[2:]) >= SMALLEST_SIDE for x in stacks) else []

    def _as_rgb(self, images: NDArray[Any]) -> NDArray[Any]:
        return images[:, ::-1] if self._entry.preprocess.channel_order == "bgr" else images

    def _stated_scale(self) -> PixelRange | None:
        steps = self._entry.preprocess
        if (steps.mean, steps.std) == ((0,), (1,)):
            return None
        mean, std = np.broadcast_arrays(np.array(steps.mean), np.array(steps.std))
        order = slice(None, None, -1 if steps.channel_order == "bgr" else 1)
        return PixelRange((-mean / std)[order], ((1 - mean) / std)[order])

    def _guessed_scale(self, batches: Sequence[Batch], channels: int) -> PixelRange:
        def extremes() -> Iterator[Floats]:
            for values, _ in self._model.first_inputs(batches):
                if (images := _as_images(values)) is not None and images.shape[1] == channels:
                    yield from (of(self._as_rgb(images), (0, 2, 3)) for of in (np.min, np.max))

        ends = np.array(list(extremes()), np.float64)
        return PixelRange.guessed(ends.min(axis=0), ends.max(axis=0))


def _as_images(values: NDArray[Any]) -> NDArray[Any] | None:
    """Without a channel axis, only square samples are taken for images and not for signals."""
    if values.ndim == 3 and values.shape[1] == values.shape[2]:
        values = values[:, None]
    if values.ndim == 4 and values.shape[1] >= SMALLEST_SIDE and values.shape[3] in (1, 3):
        values = values.transpose(0, 3, 1, 2)  # some networks take their channels last
    is_image = values.ndim == 4 and min(values.shape[2:]) >= SMALLEST_SIDE
    return values if is_image and values.dtype.kind == "f" else None
