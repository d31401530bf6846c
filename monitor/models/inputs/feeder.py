"""Batches, as decoders read them, to the feeds of forward passes of bounded size."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monitor.config.manifest import ModelEntry
from monitor.domain.records import MASKS, UNNAMED, Batch, is_text
from monitor.models.inputs.converter import (
    PASS_VALUES,
    Converted,
    Converter,
    samples_per_pass,
)
from monitor.models.inputs.feed import Feed, Signature
from monitor.models.inputs.padding import real_positions

_GPU_PASS_VALUES = 8 * PASS_VALUES  # a GPU runs a smaller pass faster than Python can queue it
_KNOWN_SHAPES = 1024
_TEXTS_AT_A_TIME = 128  # enough to sort by length; `passes` bounds their tokens


class Feeder:
    def __init__(
        self, name: str, entry: ModelEntry, signature: Signature, folder: Path, device: str = "cpu"
    ) -> None:
        self._values = PASS_VALUES if device == "cpu" else _GPU_PASS_VALUES
        self._signature = signature
        self._converter = Converter(name, entry, signature, folder)
        shape = entry.input_shape
        self._fixed_tokens = shape[0] if shape and len(shape) == 1 else signature.fixed_tokens
        self._mask = next((name for name in signature.names if name in MASKS), None)
        self._takes_all = signature.takes_any_name and not signature.names
        self._batch_sizes: dict[tuple[object, ...], int] = {}

    def batch_size(self, batch: Batch, values: int | None = None) -> int:
        """How many samples like the batch's first make one pass. Raises `BadRecord`."""
        if not len(batch):
            return 1
        first = batch[:1]
        if any(map(is_text, first.arrays)):
            return _TEXTS_AT_A_TIME
        # Remembered, since finding out costs as much as preprocessing a record of one image.
        key = (*(self._form(x[0]) for x in first.named.values()), batch.layout, values)
        if (size := self._batch_sizes.get(key)) is None:
            size = self._fitting(next(self._converter.convert(first)), values)
            if len(self._batch_sizes) < _KNOWN_SHAPES:
                self._batch_sizes[key] = size
        return size

    def passes(self, batches: Sequence[Batch], values: int | None = None) -> Iterator[Feed]:
        """Yield the samples in order, neighbours of one shape together. Raises `BadRecord`."""
        held: list[Converted] = []
        count = most = 0
        for piece in (piece for batch in batches for piece in self._converter.convert(batch)):
            fit = self._fitting(piece, values)
            while len(piece):
                # Texts are padded to the longest, which therefore decides how many fit.
                if held and (count >= min(most, fit) or self._kind(piece) != self._kind(held[0])):
                    yield self._join(held)
                    held, count = [], 0
                most = min(most, fit) if held else fit
                held.append(piece[: most - count])
                piece, count = piece[most - count :], count + len(held[-1])
        if held:
            yield self._join(held)

    def first_inputs(
        self, batches: Sequence[Batch]
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
        unknown = getattr(self._converter.tokenizer, "unknown_id", None)
        for feed in self.passes(batches):
            values = feed.inputs.get(UNNAMED, next(iter(feed.inputs.values()))).numpy()
            if unknown is not None and values.dtype.kind == "i":
                values = np.where(values == unknown, -1, values)
            yield values, None if feed.real is None else feed.real.numpy()

    def image_shape(self) -> tuple[int, ...] | None:
        """The shape that `preprocess` gives a square image, if it sets a size."""
        preprocess = self._converter.preprocess
        blank = np.zeros((1, preprocess.channels or 3, 97, 97), dtype=np.uint8)
        shape = preprocess(blank).shape[1:]
        return None if shape[1:] == blank.shape[2:] else shape

    def _fitting(self, piece: Converted, values: int | None) -> int:
        step = self._signature.fixed_samples
        return max(1, samples_per_pass(piece.arrays, values or self._values) // step) * step

    def _form(self, sample: NDArray[Any]) -> tuple[object, ...]:
        is_image = sample.dtype == np.uint8 and sample.ndim == 3
        is_resized = is_image and self._converter.preprocess.fixes_size
        return None if is_resized else sample.shape, sample.dtype

    def _kind(self, piece: Converted) -> list[tuple[object, ...]]:
        """Equal for samples that can share a pass.

        Padding would change the predictions of a network that is not told of it.
        """
        padded = piece.tokenized if self._mask or self._takes_all or self._fixed_tokens else ()
        return [
            (name, x.dtype, None if name in padded else x.shape[1:])
            for name, x in piece.arrays.items()
        ]

    def _join(self, pieces: Sequence[Converted]) -> Feed:
        inputs = {name: torch.from_numpy(self._stack(name, pieces)) for name in pieces[0].arrays}
        real = real_positions(inputs, self._converter.pad_id)
        if not self._takes_all:
            inputs = self._with_own_mask(inputs, real)
        return Feed(inputs, None if real is None or real.all() else real)

    def _stack(self, name: str, pieces: Sequence[Converted]) -> NDArray[Any]:
        """A new array, in the machine's byte order and C order."""
        arrays = [piece.arrays[name] for piece in pieces]
        if name not in pieces[0].tokenized:
            shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
            return np.concatenate(arrays, out=np.empty(shape, arrays[0].dtype))
        width = max(self._fixed_tokens or 0, *(x.shape[1] for x in arrays))
        fill = self._converter.pad_id if name in (UNNAMED, "input_ids") else 0
        padded = np.full((len(arrays), width), fill or 0, dtype=np.int64)
        for row, tokens in zip(padded, arrays, strict=True):
            row[: tokens.size] = tokens[0]
        return padded

    def _with_own_mask(self, inputs: dict[str, Tensor], real: Tensor | None) -> dict[str, Tensor]:
        """Give the network its mask under its own name and the way round that it reads it."""
        names = self._signature.names
        taken = {name: x for name, x in inputs.items() if name in names or name not in MASKS}
        if self._mask and real is not None and not taken.keys() & MASKS.keys():
            taken[self._mask] = real.long() if MASKS[self._mask] else ~real
        return taken
