"""Asking a source less often while it has nothing, so that an idle stream costs next to nothing."""

import time

QUIET_AFTER_S = 10.0
QUIET_POLL_S = 1.0
DORMANT_AFTER_S = 30.0
DORMANT_POLL_S = 2.0


class Quiet:
    def __init__(self) -> None:
        self.interrupt()

    def interrupt(self) -> None:
        self._active_at = time.monotonic()

    @property
    def has_begun(self) -> bool:
        return time.monotonic() - self._active_at > QUIET_AFTER_S

    def stretch(self, seconds: float) -> float:
        """How long to wait, where an active source would wait `seconds`."""
        if time.monotonic() - self._active_at > DORMANT_AFTER_S:
            return max(seconds, DORMANT_POLL_S)
        return max(seconds, QUIET_POLL_S) if self.has_begun else seconds
