"""How many records a poll hands over. A backlog is measured only between polls."""

import time

PORTION_S = 2.5
FIRST_PORTION = 16


class Portion:
    """As many records as the caller works through in `PORTION_S`, going by its last ones."""

    def __init__(self, most: int) -> None:
        self._most, self.size = most, min(FIRST_PORTION, most)
        self._in_hand, self._handed_at = 0, 0.0

    def hand_over(self, records: int) -> None:
        self._in_hand, self._handed_at = records, time.monotonic()

    def note_done(self) -> None:
        """The caller is back for more."""
        if self._in_hand:
            seconds_each = max(time.monotonic() - self._handed_at, 1e-6) / self._in_hand
            self.size = max(min(int(PORTION_S / seconds_each), self._most), 1)
        self._in_hand = 0
