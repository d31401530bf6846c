"""The controller's job of showing stored windows, and the stream's health, to the rules."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from monitor.alerts.lifecycle import PACE_WINDOWS, Pace, Reading
from monitor.alerts.readings import reading_of, readings
from monitor.controller.alerting.alerts import Alerting
from monitor.domain.alerts import Builtin
from monitor.domain.assignment import Assignment
from monitor.domain.errors import ModelError
from monitor.domain.records import NO_SEGMENT
from monitor.domain.signals import POOLED_SAMPLES, Scores, Signal
from monitor.domain.swaps import StreamState
from monitor.domain.windows import Carry, Window
from monitor.health.facts import missing_baseline
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import plain_scores
from monitor.selection.few_labels import combined_signals
from monitor.store import alerts, intake, streams, windows
from monitor.store.charts import rollups
from monitor.store.database import Transaction
from monitor.store.health import coverage
from monitor.store.intake import LAG_FRESH_FOR
from monitor.store.zoo import assignments

BATCH = 200
REJECTION_PERIOD = timedelta(minutes=5)


def evaluate_windows(leadership: Leadership, stream: Stream, now: datetime) -> bool:
    """Evaluate the oldest waiting windows. Returns whether there were any."""
    with leadership.database.read() as tx:
        if not (waiting := windows.unevaluated(tx, stream.name, BATCH)):
            return False
        state = streams.get(tx, stream.name)
        segments = {window.segment for window in waiting}
        assignment = assignments.of(tx, state, segments)
        carries = alerts.load_carries(tx, stream.name, segments)
    current = [w for w in waiting if assignment.is_current(w.segment, w.origin.generation)]
    min_samples = stream.settings.window.policy.min_samples
    found = list(readings(current, min_samples, carries, partial(_assess, stream, assignment)))

    with leadership.write() as tx:
        if streams.lock(tx, stream.name).generation != state.generation:
            return True  # a swap came between, and may have been for only some of these segments
        rules = [rule for rule in stream.settings.built_rules if not rule.watches_health]
        Alerting(tx, stream, now, segments).judge(rules, found, stored_pace(tx, stream))
        alerts.replace_carries(tx, stream.name, segments, carries)
        coverage.note_readings(tx, stream.name, found)
        streams.touch_segments(tx, stream.name, segments - {NO_SEGMENT}, now)
        rollups.add(tx, waiting, min_samples)
        windows.mark_evaluated(tx, [window.id for window in waiting])
    return True


def amend(
    tx: Transaction, stream: Stream, window: Window, late: Mapping[str, float], now: datetime
) -> None:
    """Add signals to an evaluated window. Rules judge each signal of a window once."""
    state = streams.lock(tx, stream.name)
    (window,) = windows.by_id(tx, [window.id])
    known = window.scores.signals
    signals = {**known, **late}
    estimate, truth = signals.get(Signal.ESTIMATED_ACCURACY), signals.get(Signal.ACCURACY)
    if estimate is not None and truth is not None:
        signals["estimate_error"] = estimate - truth
    signals |= combined_signals(signals, signals.get(POOLED_SAMPLES) or window.samples)
    scores = replace(window.scores, signals=signals)
    windows.set_signals(tx, window.id, scores.signals)
    new = {n: v for n, v in signals.items() if v is not None and known.get(n) is None}
    rollups.amend(tx, window, new, stream.settings.window.policy.min_samples)
    rules = [rule for rule in stream.settings.built_rules if rule.signal in new]
    segment, generation = window.segment, window.origin.generation
    if rules and assignments.of(tx, state, [segment]).is_current(segment, generation):
        reading = reading_of(replace(window, scores=scores))
        Alerting(tx, stream, now, [segment]).judge(rules, [reading], Pace())


def evaluate_health(leadership: Leadership, stream: Stream, now: datetime) -> None:
    """Take one reading for the rules on the stream as a whole, and tend the built-in alerts."""
    rules = stream.settings.built_rules
    with leadership.write() as tx:
        state = streams.lock(tx, stream.name)
        alerting = Alerting(tx, stream, now)
        reading = Reading(NO_SEGMENT, 0, now, now, _health(tx, state, now))
        alerting.judge([rule for rule in rules if rule.watches_health], [reading], Pace())
        if problem := missing_baseline(tx, stream.name, stream.settings):
            alerting.raise_builtin(Builtin.BASELINE_MISSING, problem.text)
        else:
            alerting.clear_builtin(Builtin.BASELINE_MISSING)
        if stream.target is None:  # it has left the config, so no later check would end the alert
            alerting.clear_builtin(Builtin.TARGET_DIFFERS)
        alerting.tidy()


def _health(tx: Transaction, state: StreamState, now: datetime) -> Scores:
    last_read = intake.counts(tx, state.name).last_read_at or state.created_at
    signals = {
        Signal.NO_DATA: max((now - last_read).total_seconds(), 0),
        Signal.CONSUMER_LAG: intake.lag(tx, state.name, now - LAG_FRESH_FOR),
        Signal.REJECTION_RATE: intake.rejection_rate(tx, state.name, now - REJECTION_PERIOD),
    }
    return Scores(None, {}, {signal.value: value for signal, value in signals.items()})


def stored_pace(tx: Transaction, stream: Stream) -> Pace:
    if not any(rule.budget for rule in stream.settings.built_rules):
        return Pace()
    return Pace(time for time, *_ in reversed(windows.recent_sizes(tx, stream.name, PACE_WINDOWS)))


def _assess(stream: Stream, assignment: Assignment, carry: Carry, last: Window) -> Scores:
    with suppress(ModelError):
        scorer = stream.active_scorer(assignment.of(last.segment))
        if scorer.tally_fingerprint(last.segment) == carry.fingerprint:
            return scorer.assess(carry.tally, last.segment)
    return plain_scores(carry.tally, last.origin.metric)
