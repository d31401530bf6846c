"""The controller's job of adding an estimated accuracy to some of a stream's windows."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta

from monitor.controller.alerting.evaluator import amend
from monitor.domain.signals import POOLED_SAMPLES, Signal
from monitor.domain.swaps import StreamState
from monitor.domain.windows import Window
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.reread import reread
from monitor.runtime.stream import Stream
from monitor.scoring.comparing.estimation import estimate_signals
from monitor.selection.pooling import episode
from monitor.store import streams, windows
from monitor.store.database import Database

_REACH = 100
_UNWATCHED = timedelta(minutes=1)


class Estimates:
    """One stream's."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._made_at: datetime | None = None
        self._turns: deque[str] = deque(maxlen=_REACH)  # the segments estimated last

    def run(self, leadership: Leadership, stream: Stream, *, until_idle: bool = False) -> bool:
        """Estimate one window, if one is due. Returns whether to go on."""
        settings = stream.settings.estimate
        watched = any(rule.signal is Signal.ESTIMATED_ACCURACY for rule in stream.settings.rules)
        by_default = timedelta(0) if watched or until_idle else _UNWATCHED
        every = by_default if settings.every is None else settings.every
        if not settings.enabled or (self._made_at and self._clock() - self._made_at < every):
            return False
        # A daemon that cannot keep up skips ahead, or its alerts would come later and later.
        exhaustive = watched and until_idle and not every
        with leadership.database.read() as tx:
            if not (due := windows.estimates_due(tx, stream.name, _REACH, oldest=exhaustive)):
                return False
            state = streams.get(tx, stream.name)
        window = self._choose(stream, state, due, sampled=bool(every))
        signals = {}
        if window:
            signals = _estimate(leadership.database, stream, state, window)
            self._made_at = self._clock()
            self._turns.append(window.segment)
        with leadership.write() as tx:
            if window and signals:
                amend(tx, stream, window, signals, self._clock())
            windows.close_estimates(tx, window if window and not every else due[-1])
        return True

    def _choose(
        self, stream: Stream, state: StreamState, due: Sequence[Window], sampled: bool
    ) -> Window | None:
        """Each window in turn or, when sampling, the newest of the segment that waited longest."""
        min_samples = stream.settings.window.policy.min_samples
        eligible = [
            window
            for window in due
            if window.origin.generation == state.generation and window.samples >= min_samples
        ]
        if not sampled:
            return next(iter(eligible), None)
        turn = {segment: number for number, segment in enumerate(self._turns)}
        return min(reversed(eligible), key=lambda w: turn.get(w.segment, -1), default=None)


def _estimate(
    database: Database, stream: Stream, state: StreamState, window: Window
) -> dict[str, float]:
    settings, pooled = stream.settings.estimate, [window]
    if settings.pool_episode:
        with database.read() as tx:
            earlier = windows.leading_up_to(tx, window, settings.max_samples // window.samples + 1)
        pooled = episode(earlier) or pooled
    inputs = reread(stream, pooled, settings.max_samples)
    signals = estimate_signals(stream.active_scorer(state), inputs.batches)
    if signals and inputs.samples > window.samples:
        signals[POOLED_SAMPLES] = inputs.samples
    return signals
