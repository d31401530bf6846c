"""Which of the served samples are forwarded to the daemon."""

import math

from monitor.probe.reporter import Reporter


class InputShare:
    def __init__(self, share: float, reporter: Reporter) -> None:
        self._share = share
        self._reporter = reporter
        self._seen = 0  # a race between threads only blurs the share

    def rows_owed(self, samples: int) -> slice | None:
        """As many samples as the share now owes, from varying places in the batch."""
        before = self._seen
        self._seen = after = before + samples
        owed = math.floor(self._share * after)
        rows = min(samples, owed - math.floor(self._share * before))
        if not rows or not self._reporter.keeps_up:
            return None
        start = owed % (samples - rows + 1)
        return slice(start, start + rows)
