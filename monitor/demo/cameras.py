"""Make-believe cameras, which drop batches of held-out images into a spool, without labels."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monitor.demo import data
from monitor.demo.data import Images

NAMES = ("aisle", "door", "till")
BATCH = 128  # as many as fill a window

_KEPT_FILES = 900  # selection and the dashboard read records again


class Cameras:
    def __init__(self, spool: Path, names: Sequence[str] = NAMES) -> None:
        self.names = names
        self.sent = 0
        self._spool = spool
        self._images = data.held_out()
        self._rng = np.random.default_rng(0)
        self._files: deque[Path] = deque()

    def send(self, camera: str, shift: str) -> Images:
        """Send one record, and return its images with their labels."""
        images = self._images.draw(BATCH, self._rng).shifted(shift, self._rng)
        self._files.append(images.save(self._spool / camera / f"{self.sent:08}.npz", labels=False))
        self.sent += 1
        if len(self._files) > _KEPT_FILES:
            self._files.popleft().unlink(missing_ok=True)
        return images
