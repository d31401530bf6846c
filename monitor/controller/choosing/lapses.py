"""Withdrawing advice whose reason has gone."""

from datetime import timedelta

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.choosing.comparison import compare
from monitor.controller.choosing.home import compare_with_home
from monitor.controller.choosing.inputs import sample_traffic, window_ids
from monitor.controller.swapping.journal import open_journal, tell
from monitor.domain.alerts import Builtin
from monitor.domain.decisions import Outcome
from monitor.domain.swaps import Phase, Swap, Trigger
from monitor.runtime.circumstances import selecting_alerts
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import alerts, streams, swaps
from monitor.store.database import Transaction
from monitor.swaps.events import Lapsed

_ANSWERS_TO_RULES = (Builtin.RETRAINING_NEEDED, Builtin.MODEL_UNREADABLE)
_REVIEWS = (timedelta(seconds=5), timedelta(minutes=1))  # the cooldown sets the pace within these


class Lapses:
    """One stream's."""

    def __init__(self, stream: Stream, clock: Clock) -> None:
        self._stream, self._clock = stream, clock
        self._reviewed: tuple[int, ...] = ()  # windows
        self._review_at = clock()

    def run(self, leadership: Leadership) -> bool:
        """Returns whether a swap lapsed."""
        with leadership.database.read() as tx:
            unfinished = swaps.unfinished(tx, self._stream.name)
            answered = self._is_answered(tx, unfinished)
        if answered:
            self._retire_answers(leadership)
        standing = next(filter(_rests_on_a_comparison, unfinished), None)
        return standing is not None and self._review(leadership, standing)

    def _is_answered(self, tx: Transaction, unfinished: list[Swap]) -> bool:
        name = self._stream.name
        has_answers = any(map(_answers_a_rule, unfinished)) or any(
            alerts.unresolved(tx, name, rule=builtin) for builtin in _ANSWERS_TO_RULES
        )
        return has_answers and not selecting_alerts(tx, name, self._stream.settings)

    def _retire_answers(self, leadership: Leadership) -> None:
        with open_journal(leadership, self._stream, self._clock()) as journal:
            if self._is_answered(journal.tx, journal.unfinished):
                for builtin in _ANSWERS_TO_RULES:
                    Alerting(journal.tx, self._stream, journal.now).clear_builtin(builtin)
                for swap in filter(_answers_a_rule, journal.unfinished):
                    journal.tell(swap, Lapsed("the alert resolved before the swap was made"))

    def _review(self, leadership: Leadership, swap: Swap) -> bool:
        """No alert stands behind this recommendation, so it is tried again on new windows."""
        stream, now = self._stream, self._clock()
        if now < self._review_at:
            return False
        with leadership.database.read() as tx:
            state, after = streams.get(tx, stream.name), max(swap.evidence.windows, default=0)
            samples = sample_traffic(tx, stream, state, after=after)
        if (ids := window_ids(samples)) == self._reviewed or max(ids, default=0) <= after:
            return False
        self._reviewed = ids
        self._review_at = now + min(max(stream.settings.swap.cooldown, _REVIEWS[0]), _REVIEWS[1])
        stream.active_scorer(state)
        if swap.trigger is Trigger.HOME:
            decision, _ = compare_with_home(stream, state.model, samples)
        else:
            decision, _ = compare(stream, state.model, samples, only=[swap.to_model])
        if decision.outcome in (Outcome.SWAP, Outcome.UNKNOWN):
            return False
        why = f"the data changed before the swap was made: {decision.reason}"
        return tell(leadership, stream, swap, Lapsed(why), self._clock())


def _answers_a_rule(swap: Swap) -> bool:
    return swap.phase in (Phase.SHADOW, Phase.APPROVAL) and swap.trigger is Trigger.RULE


def _rests_on_a_comparison(swap: Swap) -> bool:
    is_waiting = swap.phase is Phase.APPROVAL and swap.trigger is not Trigger.RULE
    return is_waiting and bool(swap.evidence.candidates)
