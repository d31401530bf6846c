"""Batches, as decoders read them, to the tensors of forward passes of bounded size."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import structlog
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from monitor.config.manifest import ModelEntry
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import UNNAMED, Batch
from monitor.models.backends.eager.layers import first_layer
from monitor.models.inputs.preprocess import Preprocessor, check_sample_size

PASS_VALUES = 1_250_000
"""Input values in one forward pass: eight images of 224 × 224."""

MAX_PASS_SAMPLES = 1024
_VALUES_PER_TOKEN = 256  # an id becomes a whole embedding
_LARGEST_NORMALISED = 50
_KNOWN_SHAPES = 1024

log = structlog.get_logger()


class Feeder:
    def __init__(self, name: str, entry: ModelEntry, network: nn.Module, folder: Path) -> None:
        self._name = name
        self._entry = entry
        first = first_layer(network)
        channels = entry.input_shape[0] if entry.input_shape else _image_channels(first)
        self._preprocess = Preprocessor(entry.preprocess, channels, folder)
        self._takes_grey = isinstance(first, nn.Conv2d) and channels == 1
        self._takes_ids = any(
            isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in network.modules()
        )
        self._warned = False
        self._batch_sizes: dict[tuple[object, ...], int] = {}

    def batch_size(self, batch: Batch, values: int = PASS_VALUES) -> int:
        """How many samples like the batch's first make one pass. Raises `BadRecord`."""
        if not len(batch):
            return 1
        first = np.asarray(batch.named[UNNAMED][0])
        # Remembered, since finding out costs as much as preprocessing a record of one image.
        resized = first.dtype == np.uint8 and first.ndim == 3 and self._preprocess.fixes_size
        key = (None if resized else first.shape, first.dtype, batch.layout, values)
        if (size := self._batch_sizes.get(key)) is None:
            size = _samples_per_pass(next(self._pieces(batch[:1])), values)
            if len(self._batch_sizes) < _KNOWN_SHAPES:
                self._batch_sizes[key] = size
        return size

    def passes(self, batches: Sequence[Batch], values: int = PASS_VALUES) -> Iterator[Tensor]:
        """Yield the samples in order, neighbours of one shape together. Raises `BadRecord`.

        Each tensor is a copy, which the model may overwrite.
        """
        held: list[NDArray[Any]] = []
        room = 0
        for piece in (piece for batch in batches for piece in self._pieces(batch)):
            while len(piece):
                if held and (not room or _kind(piece) != _kind(held[0])):
                    yield _join(held)
                    held = []
                room = room if held else _samples_per_pass(piece, values)
                held.append(piece[:room])
                piece, room = piece[room:], room - len(held[-1])
        if held:
            yield _join(held)

    def image_shape(self) -> tuple[int, ...] | None:
        """The shape that `preprocess` gives a square image, if it sets a size."""
        blank = np.zeros((1, self._preprocess.channels or 3, 97, 97), dtype=np.uint8)
        shape = self._preprocess(blank).shape[1:]
        return None if shape[1:] == blank.shape[2:] else shape

    def _pieces(self, batch: Batch) -> Iterator[NDArray[Any]]:
        """Prepare a few samples at a time, since preprocessing may enlarge them greatly."""
        inputs = batch.named[UNNAMED]
        for array in (each[None] for each in inputs) if isinstance(inputs, tuple) else [inputs]:
            if array.ndim == 4 and (batch.layout or self._entry.layout) == "NHWC":
                array = array.transpose(0, 3, 1, 2)
            if not array.size:
                raise BadRecord(Cause.EMPTY, f"inputs of shape {list(array.shape)} hold no values")
            start, step = 0, 1 if array.dtype == np.uint8 else _samples_per_pass(array, PASS_VALUES)
            while start < len(array):
                piece = self._prepare(array[start : start + step])
                self._check_shape(piece)
                yield piece
                start, step = start + step, _samples_per_pass(piece, PASS_VALUES)

    def _prepare(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.kind not in "biuf":
            raise BadRecord(Cause.WRONG_TYPE, f"inputs are {array.dtype}, not real numbers")
        are_ids = array.dtype.kind in "iu" and self._takes_ids and array.ndim < 4
        if array.dtype == np.uint8 and not are_ids:
            lacks_channel = self._takes_grey and array.ndim == 3
            return self._preprocess(array[:, None] if lacks_channel else array)
        check_sample_size(array.shape[1:])
        if are_ids:
            return array.astype(np.int64)
        self._warn_if_raw(array)
        with np.errstate(over="ignore"):  # the infinity is refused where it reaches a layer
            return array.astype(np.float32, copy=False)

    def _check_shape(self, piece: NDArray[Any]) -> None:
        shape = list(piece.shape[1:])
        stated = self._entry.input_shape
        if stated and tuple(shape) != stated:
            detail = f"a sample has shape {shape}, and {self._name} takes {list(stated)}"
            raise BadRecord(Cause.WRONG_SHAPE, detail)

    def _warn_if_raw(self, array: NDArray[Any]) -> None:
        if not self._warned and array.ndim >= 4 and array.max() > _LARGEST_NORMALISED:
            self._warned = True
            log.warning(
                "these inputs look unnormalised, like raw 0-255 pixels, but only uint8 goes "
                "through preprocess; send uint8, or normalise them first",
                model=self._name,
                dtype=array.dtype.name,
            )


def _image_channels(first: nn.Module | None) -> int | None:
    channels = getattr(first, "in_channels", getattr(first, "num_features", None))
    return channels if channels in (1, 3) else None


def _kind(array: NDArray[Any]) -> tuple[object, ...]:
    return array.shape[1:], array.dtype


def _samples_per_pass(array: NDArray[Any], values: int) -> int:
    is_ids = array.dtype == np.int64 and array.ndim < 4
    each = math.prod(array.shape[1:]) * (_VALUES_PER_TOKEN if is_ids else 1)
    most = MAX_PASS_SAMPLES * max(1, values // PASS_VALUES)
    return max(1, min(most, values // each))


def _join(pieces: Sequence[NDArray[Any]]) -> Tensor:
    shape = (sum(map(len, pieces)), *pieces[0].shape[1:])
    return torch.from_numpy(np.concatenate(pieces, out=np.empty(shape, pieces[0].dtype)))
