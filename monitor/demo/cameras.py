"""Make-believe cameras, which drop labelled batches of held-out images into a spool."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monitor.demo import data

NAMES = ("packing", "returns", "sorting")
BATCH = 128  # as many as fill a window

_KEPT_FILES = 300  # selection reads recent records again


class Cameras:
    def __init__(self, spool: Path, names: Sequence[str] = NAMES) -> None:
        self.names = names
        self.sent = 0
        self._spool = spool
        self._images = data.held_out()
        self._rng = np.random.default_rng(0)
        self._files: deque[Path] = deque()

    def send(self, shift: str) -> None:
        """Send one record, from the camera whose turn it is."""
        camera = self.names[self.sent % len(self.names)]
        images = self._images.draw(BATCH, self._rng).shifted(shift, self._rng)
        self._files.append(images.save(self._spool / camera / f"{self.sent:08}.npz"))
        self.sent += 1
        if len(self._files) > _KEPT_FILES:
            self._files.popleft().unlink(missing_ok=True)
