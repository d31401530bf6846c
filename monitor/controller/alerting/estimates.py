"""The controller's job of adding an estimated accuracy to some of a stream's windows."""

from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from monitor.controller.alerting.evaluator import amend
from monitor.domain.alerts import AlertState
from monitor.domain.signals import Signal
from monitor.domain.tasks import Purpose, Question, Task
from monitor.domain.windows import Window
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import alerts, streams, windows
from monitor.store.work import tasks
from monitor.store.zoo import assignments

_REACH = 100
_UNWATCHED = timedelta(minutes=1)
_AT_ONCE = 16  # tasks, when every window is estimated


class Estimates:
    """One stream's."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._made_at: datetime | None = None
        self._turns: deque[tuple[str, bool]] = deque(maxlen=_REACH)  # segment, and whether it fired

    def run(self, leadership: Leadership, stream: Stream, *, until_idle: bool = False) -> bool:
        """Store the estimates that have come, or ask for those due. Returns whether to go on."""
        with leadership.database.read() as tx:
            asked = tasks.listed(tx, stream.name, [Purpose.ESTIMATE])
            in_use = assignments.models_in_use(tx, streams.get(tx, stream.name)) if asked else {}
        # Rules count a segment's windows in order, so no result passes an earlier task.
        if ended := list(takewhile(lambda task: _has_ended(task, in_use), asked)):
            self._store(leadership, stream, ended)
            return True
        settings = stream.settings.estimate
        watched = any(rule.signal is Signal.ESTIMATED_ACCURACY for rule in stream.settings.rules)
        by_default = timedelta(0) if watched or until_idle else _UNWATCHED
        every = by_default if settings.every is None else settings.every
        if not settings.enabled or (self._made_at and self._clock() - self._made_at < every):
            return False
        room = (1 if every else _AT_ONCE) - len(asked)
        # A daemon that cannot keep up skips ahead, or its alerts would come later and later.
        exhaustive = watched and until_idle and not every
        return room > 0 and self._ask(leadership, stream, room, bool(every), exhaustive)

    def _ask(
        self, leadership: Leadership, stream: Stream, room: int, sampled: bool, exhaustive: bool
    ) -> bool:
        with leadership.database.read() as tx:
            if not (due := windows.estimates_due(tx, stream.name, _REACH, oldest=exhaustive)):
                return False
            names = {window.segment for window in due}
            assignment = assignments.of(tx, streams.get(tx, stream.name), names)
            theirs = alerts.unresolved(tx, stream.name, names, state=AlertState.FIRING)
        firing = {alert.segment for alert in theirs}
        min_samples = stream.settings.window.policy.min_samples
        eligible = [
            window
            for window in due
            if assignment.is_current(window.segment, window.origin.generation)
            and window.samples >= min_samples
        ]
        chosen = self._in_turn(eligible, firing) if sampled else eligible[:room]
        with leadership.write() as tx:
            for window in chosen:
                question, urgent = Question(assignment.of(window.segment)), window.segment in firing
                tasks.add(
                    tx,
                    Task(stream.name, Purpose.ESTIMATE, question, stream.digest, urgent, window.id),
                )
            windows.close_estimates(tx, chosen[-1] if chosen and not sampled else due[-1])
        return True

    def _in_turn(self, eligible: Sequence[Window], firing: set[str]) -> list[Window]:
        """The newest of a segment that has begun to fire, or else of the one longest without."""
        turns = {segment: (number, fired) for number, (segment, fired) in enumerate(self._turns)}

        def place(window: Window) -> tuple[bool, int]:
            number, fired = turns.get(window.segment, (-1, False))
            return fired or window.segment not in firing, number

        chosen = [min(reversed(eligible), key=place)] if eligible else []
        self._turns += ((window.segment, window.segment in firing) for window in chosen)
        return chosen

    def _store(self, leadership: Leadership, stream: Stream, ended: Sequence[Task]) -> None:
        signals = {task.subject: task.result.signals for task in ended if task.result}
        self._made_at = self._clock()
        with leadership.write() as tx:
            for window in windows.by_id(tx, [key for key, found in signals.items() if found]):
                amend(tx, stream, window, signals[window.id], self._made_at)
            tasks.remove(tx, ended)


def _has_ended(task: Task, in_use: Mapping[str, set[str]]) -> bool:
    active = task.question.active
    return task.result is not None or active.version not in in_use.get(active.model, ())
