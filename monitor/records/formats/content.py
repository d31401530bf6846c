"""What every format decodes to, and the checks they share."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.domain.errors import BadRecord, Cause, MonitorError
from monitor.domain.moments import Integers
from monitor.domain.records import Batch

MAX_AXES = 8
MAX_SAMPLES = 1_000_000  # of one record
MAX_GRID_SAMPLES = 100_000  # if they have several axes, like images

Array = NDArray[Any]


@dataclass(frozen=True)
class Content:
    """A batch, and the named values beside it that may give its segment or id."""

    batch: Batch
    fields: Mapping[str, Any] = field(default_factory=dict)
    is_request: bool = False  # as logged by a model server, perhaps more than once
    segments: Sequence[Any] | None = None  # each row's cell in the column that gives the segment
    places: Integers | None = None  # each row's index in its table
    filled: frozenset[str] = frozenset()  # the features for which no row has a value


def brief(value: object) -> str:
    """Quote a piece of a record in a message: short, and with control characters escaped."""
    return reprlib.repr(value)


def listing(names: Iterable[object]) -> str:
    first = [brief(name) for name in islice(names, 9)]
    return ", ".join(first[:8] + ["…"] * (len(first) > 8)) or "nothing"


@contextmanager
def malformed(what: str) -> Iterator[None]:
    """Blame the record for a library's failure: parsers raise every kind on damaged input."""
    try:
        yield
    except (MonitorError, MemoryError):
        raise
    except Exception as error:
        reason = ascii(str(error))[1:-1][:160] or type(error).__name__
        raise BadRecord(Cause.MALFORMED, f"damaged or truncated {what}: {reason}") from None


def oversized(what: str, size: int, limit: int) -> BadRecord:
    return BadRecord(
        Cause.OVERSIZED,
        f"{what} takes {size:,} bytes, over the limit of {limit:,}; "
        "send smaller records or raise records.max_size",
    )


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise oversized(what, size, limit)


def checked_shape(shape: object) -> tuple[int, ...]:
    """A declared shape that is safe to multiply out."""
    if not (
        isinstance(shape, Sequence)
        and len(shape) <= MAX_AXES
        and all(type(length) is int and 0 <= length < 1 << 48 for length in shape)
    ):
        problem = f"the shape {brief(shape)} should be up to {MAX_AXES} integers, none negative"
        raise BadRecord(Cause.WRONG_SHAPE, problem)
    return tuple(shape)


def check_samples(shape: tuple[int, ...]) -> None:
    if not shape:
        raise BadRecord(Cause.WRONG_SHAPE, "a lone number; the first axis must be the sample")
    if not math.prod(shape):
        raise BadRecord(Cause.EMPTY, f"the inputs, of shape {shape}, hold no values")


def most_samples(shape: tuple[int, ...]) -> int:
    return MAX_GRID_SAMPLES if len(shape) > 2 else MAX_SAMPLES


def check_sample_count(shape: tuple[int, ...]) -> None:
    """Tiny samples take little room, but each takes the model's time."""
    if shape and shape[0] > (most := most_samples(shape)):
        problem = f"{shape[0]:,} samples; a record may hold {most:,} of their shape, so split it"
        raise BadRecord(Cause.OVERSIZED, problem)


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise BadRecord(Cause.PICKLED, "the array holds pickled objects; save numbers or str")
    if dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise BadRecord(Cause.WRONG_TYPE, f"the array holds {brief(str(dtype))}, not real numbers")


def from_bfloat16(bits: Array) -> Array:
    """numpy has no bfloat16, which is the upper half of a float32."""
    widened: Array = (bits.astype(np.uint32) << 16).view(np.float32)
    return widened


def as_inputs(array: Array) -> Array:
    """Check an array of samples, and lay it out as torch needs: native, contiguous, writable."""
    check_dtype(array.dtype)
    check_samples(array.shape)
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W", "E"])
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise BadRecord(Cause.NON_FINITE, "the inputs hold NaN or infinity")
    return array


def as_labels(array: Array, samples: int) -> Integers:
    """Read class numbers, given as a list, a column or one-hot rows."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.size and _is_one_hot(array):
        array = array.argmax(axis=1)
    if array.shape != (samples,):
        raise bad_labels(f"labels of shape {array.shape} do not fit {samples} samples")
    values = array.astype(np.float64)
    valid = (values >= 0) & (values < 1 << 31) & (values == np.floor(values))
    if not valid.all():
        raise bad_labels(f"the label {array[~valid][0]} is not a class number")
    return values.astype(np.int64)


def bad_labels(problem: str) -> BadRecord:
    fix = "give one class number from 0 per sample, or set records.labels to null"
    return BadRecord(Cause.BAD_LABELS, f"{problem}; {fix}")


def _is_one_hot(array: Array) -> bool:
    return bool(((array != 0).sum(axis=1) == 1).all() and (array.max(axis=1) == 1).all())
