"""The controller's job of adding an estimated accuracy to some of a stream's windows."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from monitor.domain.records import Batch
from monitor.domain.signals import Signal
from monitor.domain.windows import Window
from monitor.service.estimation import estimate_accuracy
from monitor.service.evaluator import amend
from monitor.service.lease import Term
from monitor.service.recall import recall
from monitor.service.scorer import Scorer
from monitor.service.stream import Clock, Stream
from monitor.store import baselines, streams, windows

_REACH = 100  # older windows go without
_UNWATCHED = timedelta(minutes=1)


def estimate_signals(scorer: Scorer, batches: Sequence[Batch]) -> dict[str, float]:
    if (estimate := estimate_accuracy(scorer, batches)) is None:
        return {}
    name = Signal.ESTIMATED_ACCURACY.value
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


class Estimates:
    """One stream's."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._tried_id = 0
        self._tried_at: datetime | None = None

    def run(self, term: Term, stream: Stream, *, until_idle: bool = False) -> bool:
        """Estimate one window, if one is due. Returns whether one was."""
        settings, every = stream.settings.estimate, _interval(stream, until_idle)
        if not settings.enabled or (self._tried_at and self._clock() - self._tried_at < every):
            return False
        with term.database.read() as tx:
            state = streams.get(tx, stream.name)
            if not any(info.labelled for info in baselines.catalogue(tx, stream.name)):
                return False
            recent = windows.newest(tx, stream.name, _REACH, after_id=self._tried_id)
            earlier = windows.newest(tx, stream.name, _REACH) if recent and every else recent
        min_samples = stream.settings.window.policy.min_samples
        eligible = [
            window
            for window in recent
            if window.origin.generation == state.generation and window.samples >= min_samples
        ]
        if (window := _next(eligible, earlier, bool(every))) is None:
            self._tried_id = max([self._tried_id, *(window.id for window in recent)])
            return False
        recalled = recall(stream, [window], settings.max_samples)
        if signals := estimate_signals(stream.active_scorer(state), recalled.batches):
            with term.write() as tx:
                amend(tx, stream, window, signals, self._clock())
        self._tried_id, self._tried_at = window.id, self._clock()
        return True


def _interval(stream: Stream, until_idle: bool) -> timedelta:
    if stream.settings.estimate.every is not None:
        return stream.settings.estimate.every
    watched = any(rule.signal is Signal.ESTIMATED_ACCURACY for rule in stream.settings.rules)
    return timedelta(0) if watched or until_idle else _UNWATCHED


def _next(eligible: Sequence[Window], earlier: Sequence[Window], sampled: bool) -> Window | None:
    """Each window in turn or, when sampling, the newest of the segment that has waited longest."""
    name = Signal.ESTIMATED_ACCURACY
    done = {w.segment: w.id for w in reversed(earlier) if w.scores.value(name) is not None}
    newest_done = max(done.values(), default=0)
    due = [w for w in eligible if name in w.scores.signals and w.id > newest_done]
    if sampled:
        return min(due, key=lambda w: (done.get(w.segment, 0), -w.id), default=None)
    return min(due, key=lambda w: w.id, default=None)
