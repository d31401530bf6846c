"""From 16-bit pixels to the 8 bits that `preprocess` takes, by the depth that the config states.

No frame is stretched to its own maximum, which would hide a change of light.
"""

from dataclasses import replace

import numpy as np
import structlog

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch, Samples
from monitor.records.formats.content import Array

_SENSOR_DEPTHS = (8, 10, 12, 14)

log = structlog.get_logger()


class BitDepth:
    """Narrows pixels, and notices when those of an unstated depth leave their upper bits unused."""

    def __init__(self, stated: int | None) -> None:
        self._stated = stated
        self._peak = 0
        self._unscaled = self._warned = False

    def narrowed(self, batch: Batch, *, are_images: bool) -> Batch:
        """An array's numbers may be other than pixels, so only a stated depth narrows them."""
        if not any(array.dtype == np.uint16 for array in batch.arrays):
            return batch

        def narrow(samples: Samples) -> Samples:
            if isinstance(samples, tuple):
                return tuple(self._narrow(each[None], are_images)[0] for each in samples)
            return self._narrow(samples, are_images)

        if isinstance(batch.inputs, dict):
            return replace(batch, inputs={name: narrow(x) for name, x in batch.inputs.items()})
        return replace(batch, inputs=narrow(batch.inputs))

    def warn(self) -> None:
        """Say, once, if the pixels so far call for `records.bit_depth`."""
        depth = next((bits for bits in _SENSOR_DEPTHS if self._peak < 1 << bits), 16)
        if self._warned or not self._peak or (depth == 16 and not self._unscaled):
            return
        self._warned = True
        read = "go to the model unscaled" if self._unscaled else "are read as very dark"
        log.warning(
            f"these 16-bit pixels reach only {self._peak:,}, as from a {depth}-bit camera, and "
            f"{read}; state their bit depth, like records.bit_depth: {depth}"
        )

    def _narrow(self, pixels: Array, are_images: bool) -> Array:
        if pixels.dtype != np.uint16 or pixels.ndim < 3:
            return pixels
        peak, depth = int(pixels.max()), self._stated or 16
        if peak >> depth:
            problem = f"a pixel is {peak:,}, which {depth} bits cannot hold"
            raise BadRecord(Cause.WRONG_TYPE, f"{problem}; correct records.bit_depth")
        if self._stated is None:
            self._peak = max(self._peak, peak)
            if not are_images:
                self._unscaled = True
                return pixels
        upper: Array = pixels >> (depth - 8)
        return upper.astype(np.uint8)
