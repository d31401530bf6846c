"""The samples of a batch to arrays of the types and names that the network takes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import structlog
import torch
from numpy.typing import NDArray

from monitor.config.manifest import ModelEntry
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import MASKS, UNNAMED, Batch, is_text
from monitor.models.inputs.binding import bind
from monitor.models.inputs.feed import Signature
from monitor.models.inputs.padding import extent, real_positions, resized
from monitor.models.inputs.preprocess import Preprocessor, check_sample_size
from monitor.models.inputs.text import Tokenizer

PASS_VALUES = 1_250_000
"""Input values in one forward pass: eight images of 224 × 224."""

_MAX_PASS_SAMPLES = 1024
_VALUES_PER_TOKEN = 256  # an id becomes a whole embedding
_LARGEST_NORMALISED = 50

Arrays = dict[str, NDArray[Any]]

log = structlog.get_logger()


@dataclass(frozen=True)
class Converted:
    """A few samples of one shape, under their names in a `Feed`."""

    arrays: Arrays
    tokenized: frozenset[str] = frozenset()  # the names of those that the tokenizer made

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, rows: slice) -> "Converted":
        return Converted({name: x[rows] for name, x in self.arrays.items()}, self.tokenized)


class Converter:
    def __init__(self, name: str, entry: ModelEntry, signature: Signature, folder: Path) -> None:
        self._name = name
        self._entry = entry
        self._signature = signature
        settings, shape = entry.preprocess, entry.input_shape
        channels = shape[0] if shape else signature.channels
        self.preprocess = Preprocessor(settings, channels, folder)
        self._takes_grey = signature.takes_images and channels == 1
        self.tokenizer = None
        if settings.tokenizer:
            stated = settings.max_tokens or (shape[0] if shape and len(shape) == 1 else None)
            self.tokenizer = Tokenizer(settings.tokenizer, folder, stated, signature.max_tokens)
        pad_ids = settings.pad_id, signature.pad_id, getattr(self.tokenizer, "pad_id", None)
        self.pad_id: int | None = next((each for each in pad_ids if each is not None), None)
        self._warned = False

    def convert(self, batch: Batch) -> Iterator[Converted]:
        """A few samples at a time, since preprocessing may enlarge them. Raises `BadRecord`."""
        named = batch.named
        if len({len(samples) for samples in named.values()}) > 1:
            counts = ", ".join(f"{len(samples)} of {name}" for name, samples in named.items())
            raise BadRecord(Cause.WRONG_SHAPE, f"the inputs differ in their samples: {counts}")
        if empty := [array for array in batch.arrays if not array.size]:
            raise BadRecord(Cause.EMPTY, f"inputs of shape {list(empty[0].shape)} hold no values")
        channels_last = (batch.layout or self._entry.layout) == "NHWC"
        one_by_one = self._is_cropped(named) or any(
            isinstance(samples, tuple) or is_text(samples) for samples in named.values()
        )
        start, step = 0, 1
        while start < len(batch):
            arrays = {
                name: x[start][None] if isinstance(x, tuple) else x[start : start + step]
                for name, x in named.items()
            }
            converted = self._convert(arrays, channels_last)
            yield converted
            start += step
            step = 1 if one_by_one else samples_per_pass(converted.arrays, PASS_VALUES)

    def _convert(self, arrays: Arrays, channels_last: bool) -> Converted:
        tokens = self._tokenize({name: x[0] for name, x in arrays.items() if is_text(x)})
        arrays = tokens | {name: x for name, x in arrays.items() if not is_text(x)}
        names = bind(arrays, self._signature, self._name)
        arrays = {new: self._arrange(new, arrays[old], channels_last) for old, new in names.items()}
        if self._is_cropped(arrays):
            arrays = _without_padding(arrays)
        arrays = {name: self._typed(name, x) for name, x in arrays.items()}
        if (
            "pixel_mask" in arrays
            and (image := arrays.get(UNNAMED)) is not None
            and image.ndim == 4
        ):
            mask = torch.tensor(arrays["pixel_mask"])  # `preprocess` may have resized the image
            arrays["pixel_mask"] = resized(mask, image.shape[2:]).numpy()
        tokenized = frozenset(names[name] for name in tokens if name in names)
        if UNNAMED in arrays.keys() - tokenized:
            self._check_shape(arrays[UNNAMED])
        return Converted(arrays, tokenized)

    def _tokenize(self, texts: Mapping[str, str]) -> Arrays:
        if not texts:
            return {}
        if self.tokenizer is None:
            fix = f"name the tokenizer of {self._name} in the manifest, as preprocess.tokenizer"
            raise BadRecord(Cause.WRONG_TYPE, f"the inputs are text; {fix}")
        return self.tokenizer(texts)

    def _is_cropped(self, inputs: Mapping[str, object]) -> bool:
        """Padding seeps into an image through convolutions, so it is cut off if it can be."""
        return "pixel_mask" in inputs and not self._entry.input_shape

    def _arrange(self, name: str, array: NDArray[Any], channels_last: bool) -> NDArray[Any]:
        if array.dtype.kind not in "biuf":
            raise BadRecord(Cause.WRONG_TYPE, f"inputs are {array.dtype}, not real numbers")
        if array.ndim == 4 and channels_last:
            return array.transpose(0, 3, 1, 2)
        if name == UNNAMED and array.ndim == 3 and self._takes_grey:
            # A network may add the channel itself, and then its floats must stay as they are.
            return array[:, None] if array.dtype == np.uint8 else array
        return array

    def _typed(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        is_whole = array.dtype.kind in "iu"
        stays_whole = name in MASKS or (self._signature.takes_ids and array.ndim < 4)
        if array.dtype == np.uint8 and not stays_whole and (name == UNNAMED or array.ndim == 4):
            return self.preprocess(array)
        check_sample_size(array.shape[1:])
        if array.dtype == bool and name != UNNAMED:
            return array
        # Further inputs that are whole numbers are lengths or indices as a rule.
        if is_whole and (stays_whole or (name != UNNAMED and array.ndim == 1)):
            return array.astype(np.int64)
        self._warn_if_raw(array)
        with np.errstate(over="ignore"):  # the infinity is refused where it reaches a layer
            return array.astype(np.float32, copy=False)

    def _check_shape(self, array: NDArray[Any]) -> None:
        shape, stated = array.shape[1:], self._entry.input_shape
        forms = [stated]
        if stated and stated[0] == self._signature.channels == 1:  # `ChannelAxis` places it
            forms += [stated[1:], (*stated[1:], 1)]
        if stated and shape not in forms:
            detail = f"a sample has shape {list(shape)}, and {self._name} takes {list(stated)}"
            raise BadRecord(Cause.WRONG_SHAPE, detail)

    def _warn_if_raw(self, array: NDArray[Any]) -> None:
        is_image = array.ndim >= 4 or (array.ndim == 3 and self._takes_grey)
        if not self._warned and is_image and array.max() > _LARGEST_NORMALISED:
            self._warned = True
            log.warning(
                "these inputs look unnormalised, like raw 0-255 pixels, but only uint8 goes "
                "through preprocess; send uint8, or normalise them first",
                model=self._name,
                dtype=array.dtype.name,
            )


def samples_per_pass(arrays: Arrays, values: int) -> int:
    """How many samples like these make a pass of that many values, by their largest input."""
    each = max(
        math.prod(x.shape[1:]) * (_VALUES_PER_TOKEN if _are_ids(name, x) else 1)
        for name, x in arrays.items()
    )
    most = _MAX_PASS_SAMPLES * max(1, values // PASS_VALUES)
    return max(1, min(most, values // each))


def _are_ids(name: str, array: NDArray[Any]) -> bool:
    return array.dtype == np.int64 and array.ndim < 4 and name not in MASKS


def _without_padding(arrays: Arrays) -> Arrays:
    """Cut one sample's images, and its mask, to the box that the mask marks as real."""
    mask = arrays["pixel_mask"]
    real = real_positions({"pixel_mask": torch.from_numpy(mask != 0)}, None)
    fitting = {name for name, x in arrays.items() if x.ndim > 2 and x.shape[-2:] == mask.shape[-2:]}
    if real is None or len(fitting) < 2:
        problem = f"pixel_mask has shape {list(mask.shape[1:])}"
        raise BadRecord(Cause.WRONG_SHAPE, f"{problem}; give it the height and width of its image")
    rows, columns = extent(real[0])
    return {name: x[..., rows, columns] if name in fitting else x for name, x in arrays.items()}
