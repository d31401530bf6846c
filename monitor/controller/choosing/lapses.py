"""Withdrawing advice whose reason has gone."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.choosing.inputs import read_samples
from monitor.controller.choosing.trials import rematch_of
from monitor.controller.swapping.journal import open_journal
from monitor.domain.alerts import Alert, Builtin
from monitor.domain.decisions import Outcome
from monitor.domain.swaps import Phase, Scope, Swap, Trigger
from monitor.domain.tasks import Purpose, Task
from monitor.runtime.circumstances import selecting_alerts, swaps_by_segment
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import alerts, swaps
from monitor.store.database import Transaction
from monitor.store.work import tasks
from monitor.store.zoo import assignments
from monitor.swaps.events import Lapsed

_ANSWERS_TO_RULES = (Builtin.RETRAINING_NEEDED, Builtin.MODEL_UNREADABLE)
_REVIEWS = (timedelta(seconds=5), timedelta(minutes=1))  # the cooldown sets the pace within these


class Lapses:
    """One stream's."""

    def __init__(self, stream: Stream, clock: Clock) -> None:
        self._stream, self._clock = stream, clock
        # For each recommendation, the windows that it was last tried on and when it is due again.
        self._reviewed: dict[int, tuple[tuple[int, ...], datetime]] = {}

    def run(self, leadership: Leadership) -> bool:
        """Returns whether a review began or ended."""
        with leadership.database.read() as tx:
            unfinished = swaps.unfinished(tx, self._stream.name)
            asked = tasks.listed(tx, self._stream.name, [Purpose.REVIEW])
            has_outlived = any(self._outlived(tx, unfinished))
        if has_outlived:
            self._retire_answers(leadership)
        standing = {swap.id: swap for swap in unfinished if _rests_on_a_comparison(swap)}
        self._reviewed = {key: last for key, last in self._reviewed.items() if key in standing}
        for task in asked:
            if task.result or task.subject not in standing:
                return self._conclude(leadership, standing.get(task.subject), task)
            del standing[task.subject]
        return any(self._review(leadership, swap) for swap in standing.values())

    def _outlived(
        self, tx: Transaction, unfinished: Sequence[Swap]
    ) -> Iterator[tuple[Swap | Alert, Scope]]:
        """The answers to rules that fire no more, each with the segments of which that is true."""
        name, settings = self._stream.name, self._stream.settings
        waiting = list(filter(_answers_a_rule, unfinished))
        advice = [a for rule in _ANSWERS_TO_RULES for a in alerts.unresolved(tx, name, rule=rule)]
        if not (waiting or advice):
            return
        firing = {alert.segment for alert in selecting_alerts(tx, name, settings)}
        for swap in waiting:
            if not firing or (calm := tuple(set(swap.segments or ()) - firing)):
                yield swap, calm if firing else None
        if not firing or swaps_by_segment(tx, name, settings):
            yield from ((a, (a.segment,)) for a in advice if a.segment not in firing)

    def _retire_answers(self, leadership: Leadership) -> None:
        with open_journal(leadership, self._stream, self._clock()) as journal:
            outlived = list(self._outlived(journal.tx, journal.unfinished))
            alerting = Alerting(journal.tx, self._stream, journal.now)
            for builtin in _ANSWERS_TO_RULES:
                advice = (a for a, _ in outlived if isinstance(a, Alert) and a.rule == builtin)
                alerting.clear_builtin(builtin, tuple(alert.segment for alert in advice))
            for swap, calm in outlived:
                if isinstance(swap, Swap):
                    journal.tell(swap, Lapsed("the alert resolved before the swap was made", calm))

    def _review(self, leadership: Leadership, swap: Swap) -> bool:
        """No alert stands behind this recommendation, so it is tried again on new windows."""
        stream, now = self._stream, self._clock()
        reviewed, due_at = self._reviewed.get(swap.id, ((), now))
        if now < due_at:
            return False
        with leadership.database.read() as tx:
            assignment, after = (
                assignments.read(tx, stream.name),
                max(swap.evidence.windows, default=0),
            )
            samples = read_samples(tx, stream, assignment, swap.segments, after=after)
        question = rematch_of(swap, assignment, swap.segments, samples)
        if question.windows == reviewed or max(question.windows, default=0) <= after:
            return False
        pause = min(max(stream.settings.swap.cooldown, _REVIEWS[0]), _REVIEWS[1])
        self._reviewed[swap.id] = (question.windows, now + pause)
        with leadership.write() as tx:
            tasks.add(
                tx, Task(stream.name, Purpose.REVIEW, question, stream.digest, subject=swap.id)
            )
        return True

    def _conclude(self, leadership: Leadership, swap: Swap | None, task: Task) -> bool:
        decision = task.result.decision if task.result else None
        with open_journal(leadership, self._stream, self._clock()) as journal:
            if swap and decision and decision.outcome not in (Outcome.SWAP, Outcome.UNKNOWN):
                why = f"the data changed before the swap was made: {decision.reason}"
                journal.tell(swap, Lapsed(why))
            tasks.remove(journal.tx, [task])
        return True


def _answers_a_rule(swap: Swap) -> bool:
    return swap.phase in (Phase.SHADOW, Phase.APPROVAL) and swap.trigger is Trigger.RULE


def _rests_on_a_comparison(swap: Swap) -> bool:
    is_waiting = swap.phase is Phase.APPROVAL and swap.trigger is not Trigger.RULE
    return is_waiting and bool(swap.evidence.candidates)
