"""Making a decision when there is an occasion for one, and storing it."""

import hashlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

import structlog

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.choosing.comparison import compare
from monitor.controller.choosing.trigger import Occasion, find_occasion, selecting_alerts
from monitor.controller.notifying.messages import announce_swap
from monitor.controller.swapping import journal
from monitor.domain.alerts import Builtin
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.signals import Scores, Signal
from monitor.domain.swaps import SELECTED, Evidence, Phase, StreamState, Swap, SwapState, Trigger
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import alerts, baselines, streams, swaps
from monitor.store.database import Transaction
from monitor.swaps.policy import after_shadow, home_fits_again, is_stale

_HOME_CHECKS = timedelta(seconds=5)  # the least time between two, whatever the cooldown

log = structlog.get_logger()


class Selector:
    """One stream's. It remembers only what spares it repeating work."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._considered = ""
        self._home_checked_at: datetime | None = None

    def run(self, leadership: Leadership, stream: Stream) -> bool:
        """Returns whether a decision was stored."""
        now = self._clock()
        with leadership.database.read() as tx:
            state = streams.get(tx, stream.name)
            if (occasion := find_occasion(tx, stream, state, now)) is None:
                return False
            quarantined = streams.quarantined(tx, stream.name, now)
            basis = _basis(tx, stream, occasion, quarantined)
            last = swaps.latest(tx, stream.name, SELECTED)
        if occasion.trigger is not Trigger.REQUEST:
            is_repeat = basis in (self._considered, last and last.evidence.basis)
            if is_repeat or self._is_too_soon(stream, occasion, now):
                return False
            if _lags(stream, occasion):
                self._considered = basis
                return False

        stream.active_scorer(state)
        if occasion.trigger is Trigger.HOME:
            self._home_checked_at, home = now, stream.settings.model
            # With home as the incumbent, the accuracy floor cannot lock it out.
            ranked, evidence = compare(stream, home, occasion.windows, only=[state.model])
            decision = None if home in quarantined else _homecoming(stream, state, ranked)
        else:
            windows = occasion.windows
            decision, evidence = compare(stream, state.model, windows, quarantined=quarantined)
        if decision is None:
            self._considered = basis
            return False
        with leadership.write() as tx:
            if streams.lock(tx, stream.name) != state or journal.applying(tx, stream.name):
                return False  # an operator stepped in meanwhile
            evidence = replace(evidence, basis=basis)
            return _store(tx, stream, state, occasion, decision, evidence, self._clock())

    def _is_too_soon(self, stream: Stream, occasion: Occasion, now: datetime) -> bool:
        if occasion.trigger is not Trigger.HOME or self._home_checked_at is None:
            return False
        return now - self._home_checked_at < max(stream.settings.swap.cooldown, _HOME_CHECKS)


def retire_answers(leadership: Leadership, stream: Stream, now: datetime) -> None:
    """Once no rule asks for a swap, withdraw what was waiting and stop asking for retraining."""
    with leadership.database.read() as tx:
        if not _outdated(tx, stream):
            return
    with leadership.write() as tx:
        streams.lock(tx, stream.name)
        if _outdated(tx, stream):
            Alerting(tx, stream, now).clear_builtin(Builtin.RETRAINING_NEEDED)
            for swap in _waiting_answers(tx, stream):
                journal.withdraw(tx, swap, "The alert resolved before the swap was made.", now)


def _outdated(tx: Transaction, stream: Stream) -> bool:
    retraining = alerts.unresolved(tx, stream.name, rule=Builtin.RETRAINING_NEEDED)
    return bool(retraining or _waiting_answers(tx, stream)) and not selecting_alerts(tx, stream)


def _waiting_answers(tx: Transaction, stream: Stream) -> list[Swap]:
    unfinished = swaps.unfinished(tx, stream.name)
    return [s for s in unfinished if s.phase in journal.WAITING and s.trigger is Trigger.RULE]


def _basis(
    tx: Transaction, stream: Stream, occasion: Occasion, quarantined: Mapping[str, datetime]
) -> str:
    facts = (
        occasion.trigger,
        [window.id for window in occasion.windows],
        stream.settings.swap.policy,
        stream.settings.swap.selection,
        dict(stream.scorers.zoo.entries),
        sorted(quarantined),
        [info.digest for info in baselines.catalogue(tx, stream.name)],
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _lags(stream: Stream, occasion: Occasion) -> bool:
    if not occasion.windows:
        return False
    with closing(stream.open_archive()) as archive:
        newest = archive.newest_time()
    lags = is_stale(max(w.time for w in occasion.windows), newest, stream.settings.swap.policy)
    if lags:
        log.debug("selection waits for newer windows", stream=stream.name)
    return lags


def _homecoming(stream: Stream, state: StreamState, decision: Decision) -> Decision | None:
    home, active = decision.candidate(stream.settings.model), decision.candidate(state.model)
    if not home or not active or not home_fits_again(home, active):
        return None
    names = (Signal.ADJUSTED_DRIFT, Signal.P_VALUE, Signal.ESTIMATED_ACCURACY)
    scores = Scores(home.drift, {}, {name: getattr(home, name) for name in names})
    for rule in stream.settings.built_rules:
        value = rule.value(scores)
        if rule.select_model and value is not None and not rule.recovered_at(value):
            return None
    reason = (
        f"the shift has passed: {home.name} fits again "
        f"(drift {home.drift:.3g}, against {active.drift:.3g} for {active.name})"
    )
    return replace(decision, outcome=Outcome.SWAP, choice=home.name, reason=reason)


def _store(
    tx: Transaction,
    stream: Stream,
    state: StreamState,
    occasion: Occasion,
    decision: Decision,
    evidence: Evidence,
    now: datetime,
) -> bool:
    chosen = decision.candidate(decision.choice)
    swap = replace(
        journal.draft(state, occasion.trigger, decision.choice, decision.reason, now),
        to_version=chosen.version if chosen else state.version,
        evidence=evidence,
        alert_id=occasion.alert.id if occasion.alert else None,
    )
    swap = _routed(tx, stream, swap, decision.outcome)
    last = swaps.latest(tx, stream.name, SELECTED)
    is_news = last is None or occasion.trigger is Trigger.REQUEST or _gist(last) != _gist(swap)
    if occasion.trigger is Trigger.HOME and not is_news:
        return False
    # A decision that could not be made leaves a waiting recommendation standing.
    unknown = decision.outcome is Outcome.UNKNOWN
    swap = swaps.save(tx, swap) if unknown else journal.begin(tx, swap)
    streams.update(tx, stream.name, selection_requested=False)
    if is_news and swap.phase in (Phase.DONE, Phase.APPROVAL):
        announce_swap(tx, stream, swap, now)
    if decision.outcome is Outcome.NO_FIT and occasion.alert:
        summary = f"no model in the zoo fits the inputs: {decision.reason}"
        Alerting(tx, stream, now).raise_builtin(Builtin.RETRAINING_NEEDED, summary)
    elif not unknown:
        Alerting(tx, stream, now).clear_builtin(Builtin.RETRAINING_NEEDED)
    return True


def _routed(tx: Transaction, stream: Stream, swap: Swap, outcome: Outcome) -> Swap:
    """Give a new decision its first phase."""
    policy = stream.settings.swap.policy
    kept = replace(swap, state=SwapState.KEPT, phase=Phase.DONE)
    if outcome is not Outcome.SWAP:
        return kept
    made = swaps.count_selected(tx, stream.name, swap.time - timedelta(days=1))
    if policy.mode == "auto" and made >= policy.max_per_day:
        reason = f"{swap.reason}, but the limit of {policy.max_per_day} swaps a day is reached"
        return replace(kept, to_model=swap.from_model, to_version=swap.from_version, reason=reason)
    if policy.shadow_windows:
        return replace(swap, phase=Phase.SHADOW)
    state, phase = after_shadow(policy)
    return replace(swap, state=state, phase=phase)


def _gist(swap: Swap) -> tuple[object, ...]:
    return swap.state, swap.phase, swap.from_version, swap.to_version, swap.alert_id
