"""Making a decision when one is due, and storing it."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from monitor.controller.adapting.deriver import Deriver
from monitor.controller.alerting.alerts import Alerting
from monitor.controller.choosing.adaptation import decide_with_adaptation
from monitor.controller.choosing.comparison import compare
from monitor.controller.choosing.home import compare_with_home
from monitor.controller.choosing.inputs import window_ids
from monitor.controller.choosing.trigger import DueSelection, due_selection, lags
from monitor.controller.swapping.journal import Journal, open_journal
from monitor.domain.alerts import Builtin
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.errors import ModelError
from monitor.domain.swaps import SELECTED, Evidence, Phase, StreamState, Swap, SwapState, Trigger
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import baselines, streams, swaps
from monitor.store.database import Transaction
from monitor.swaps.drafts import draft
from monitor.swaps.events import Decided, DecidedAgain

_HOME_CHECKS = timedelta(seconds=5)  # the least time between two, whatever the cooldown


class Selector:
    """One stream's. It remembers only what spares it repeating work."""

    def __init__(self, stream: Stream, clock: Clock) -> None:
        self._stream, self._clock = stream, clock
        self._deriver = Deriver(stream, clock) if stream.settings.swap.adapt else None
        self._considered = ""
        self._home_check_at = clock()

    def run(self, leadership: Leadership) -> bool:
        """Returns whether a decision was stored."""
        stream, now = self._stream, self._clock()
        with leadership.database.read() as tx:
            state = streams.get(tx, stream.name)
            due = due_selection(tx, stream, state, now, homeward=now >= self._home_check_at)
            if due is None:
                return False
            quarantined = streams.quarantined(tx, stream.name, now)
            basis = _basis(tx, stream, due, quarantined)
            last = swaps.latest(tx, stream.name, SELECTED)
        if due.trigger is not Trigger.REQUEST:
            if basis in (self._considered, last and last.evidence.basis):
                return False
            if lags(stream, due):
                self._considered = basis
                return False

        stream.active_scorer(state)  # a replica without the model must leave this to another
        if due.trigger is Trigger.HOME:
            self._home_check_at = now + max(stream.settings.swap.cooldown, _HOME_CHECKS)
        decide = partial(self._decide, state, due, quarantined)
        if self._deriver and due.trigger is not Trigger.HOME:
            decision, evidence = decide_with_adaptation(
                leadership, stream, self._deriver, due.samples, quarantined, decide
            )
            with leadership.database.read() as tx:  # the zoo may have gained a model
                basis = _basis(tx, stream, due, quarantined)
        else:
            decision, evidence = decide()
        if due.trigger is Trigger.HOME and (
            decision.outcome is not Outcome.SWAP or decision.choice in quarantined
        ):
            self._considered = basis
            return False
        # Weights may be mended while the daemon is down, which changes nothing in the basis.
        evidence = replace(evidence, basis="" if _unreadable(decision) else basis)
        with open_journal(leadership, stream, self._clock()) as journal:
            if _standing(journal.state) != _standing(state):
                return False  # an operator stepped in meanwhile
            self._store(journal, due, decision, evidence)
            self._considered = basis
            return True
        return False

    def _decide(
        self, state: StreamState, due: DueSelection, quarantined: Mapping[str, datetime]
    ) -> tuple[Decision, Evidence]:
        """The winner may come from the cache, so its file is read before anyone hears of it."""
        stream, verified = self._stream, set()
        while True:
            if due.trigger is Trigger.HOME:
                decision, evidence = compare_with_home(stream, state.model, due.samples)
            else:
                samples = due.samples
                decision, evidence = compare(stream, state.model, samples, quarantined=quarantined)
            winner = decision.candidate(decision.choice)
            if decision.outcome is not Outcome.SWAP or winner is None or winner.name in verified:
                return decision, evidence
            verified.add(winner.name)
            with suppress(ModelError):  # the next round reports it, as the cache has let it go
                if stream.scorers.zoo.verify(winner.name).version == winner.version:
                    return decision, evidence

    def _store(
        self, journal: Journal, due: DueSelection, decision: Decision, evidence: Evidence
    ) -> None:
        tx, state, now = journal.tx, journal.state, journal.now
        chosen, reason = decision.candidate(decision.choice), decision.reason
        if decision.outcome is not Outcome.SWAP and (unreadable := _unreadable(decision)):
            reason = f"{state.model} stays, though a better fit may be out of reach: {unreadable}"
        version = chosen.version if chosen and decision.outcome is Outcome.SWAP else state.version
        swap = replace(
            draft(state, due.trigger, decision.choice, reason, now, version),
            evidence=evidence,
            alert_id=due.alert.id if due.alert else None,
        )
        standing = next((s for s in journal.unfinished if _recommends(s, swap)), None)
        if standing and self._stream.settings.swap.policy.needs_approval:
            journal.tell(standing, DecidedAgain(reason, evidence, swap.alert_id))
        else:
            last = swaps.latest(tx, state.name, SELECTED)
            is_news = due.trigger is Trigger.REQUEST or not _repeats(last, swap)
            made = swaps.count_selected(tx, state.name, now - timedelta(days=1))
            journal.tell(swap, Decided(decision.outcome, is_news, made))
        streams.update(tx, state.name, selection_requested=False)
        if decision.outcome is not Outcome.UNKNOWN:
            _advise(Alerting(tx, self._stream, now), decision, due)


def _advise(alerting: Alerting, decision: Decision, due: DueSelection) -> None:
    """Retraining is advised only once every model of the zoo has had its say."""
    advice = {}
    if due.alert and decision.outcome is Outcome.NO_FIT:
        if unreadable := _unreadable(decision):
            advice[Builtin.MODEL_UNREADABLE] = (
                f"no readable model fits the inputs, and {unreadable}"
            )
        else:
            advice[Builtin.RETRAINING_NEEDED] = (
                f"no model in the zoo fits the inputs: {decision.reason}"
            )
    for builtin in (Builtin.MODEL_UNREADABLE, Builtin.RETRAINING_NEEDED):
        if builtin in advice:
            alerting.raise_builtin(builtin, advice[builtin])
        else:
            alerting.clear_builtin(builtin)


def _unreadable(decision: Decision) -> str:
    return "; ".join(str(c.excluded) for c in decision.candidates if c.version is None)


def _basis(
    tx: Transaction, stream: Stream, due: DueSelection, quarantined: Mapping[str, datetime]
) -> str:
    facts = (
        due.trigger,
        window_ids(due.samples),
        stream.settings.swap.policy,
        stream.settings.swap.selection,
        stream.settings.swap.adapt,
        dict(stream.scorers.zoo.entries),
        sorted(quarantined),
        [info.digest for info in baselines.catalogue(tx, stream.name)],
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _standing(state: StreamState) -> tuple[int, bool]:
    return state.generation, state.pinned


def _recommends(standing: Swap, swap: Swap) -> bool:
    """A rollback names no version until it is applied."""
    same = standing.to_model == swap.to_model and standing.to_version in (None, swap.to_version)
    return standing.phase is Phase.APPROVAL and same


def _repeats(last: Swap | None, swap: Swap) -> bool:
    """Whether the last decision kept the same model, for the same alert."""
    kept = last is not None and last.state is SwapState.KEPT and not last.steps
    return bool(
        last and kept and (last.from_version, last.alert_id) == (swap.from_version, swap.alert_id)
    )
