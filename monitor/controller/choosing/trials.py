"""Trying a swap on further data: in shadow before it, and on probation after it."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from monitor.controller.choosing.comparison import compare
from monitor.controller.choosing.home import compare_with_home
from monitor.controller.choosing.inputs import TrafficSample, sample_traffic
from monitor.controller.choosing.labels import judge_by_labels
from monitor.controller.swapping.journal import tell
from monitor.domain.decisions import Outcome
from monitor.domain.swaps import Phase, Swap, Trigger
from monitor.domain.time import format_duration
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import streams, swaps, windows
from monitor.store.database import Database
from monitor.swaps.events import Judged, Lapsed, ShadowEnded, SwapEvent
from monitor.swaps.policy import judge_rematch

_MAX_WINDOWS = 1000
_LONGEST_TRIAL = timedelta(days=1)


class _Fresh(NamedTuple):
    windows: tuple[int, ...]  # the first that the trial saw
    samples: list[TrafficSample]


def advance_trials(leadership: Leadership, stream: Stream, now: datetime) -> bool:
    """Move on each swap whose data has come. Returns whether any moved."""
    with leadership.database.read() as tx:
        unfinished = swaps.unfinished(tx, stream.name)
    if any(swap.phase is Phase.APPLYING for swap in unfinished):
        return False
    trials = {Phase.SHADOW: _shadow, Phase.PROBATION: _rematch, Phase.LABELS: judge_by_labels}
    return any(
        tell(leadership, stream, swap, event, now)
        for swap in unfinished
        if swap.phase in trials
        and (event := trials[swap.phase](leadership.database, stream, swap, now))
    )


def _shadow(database: Database, stream: Stream, swap: Swap, now: datetime) -> SwapEvent | None:
    after, count = max(swap.evidence.windows, default=0), stream.settings.swap.shadow_windows
    if (fresh := _fresh_traffic(database, stream, after, count)) is None:
        return _overdue(swap, now)
    if swap.trigger is Trigger.HOME:
        decision, _ = compare_with_home(stream, swap.from_model, fresh.samples)
    else:
        decision, _ = compare(stream, swap.from_model, fresh.samples, only=[swap.to_model])
    evidence = replace(swap.evidence, shadow=decision.candidates)
    return ShadowEnded(decision.outcome is Outcome.SWAP, decision.reason, evidence)


def _rematch(database: Database, stream: Stream, swap: Swap, now: datetime) -> SwapEvent | None:
    before = swap.evidence
    after = max((*before.windows, *before.probation_windows), default=0)
    count = stream.settings.swap.probation_windows
    if (fresh := _fresh_traffic(database, stream, after, count)) is None:
        return _overdue(swap, now)
    decision, _ = compare(stream, swap.to_model, fresh.samples, only=[swap.from_model])
    evidence = replace(before, probation=decision.candidates, probation_windows=fresh.windows)
    return Judged(judge_rematch(swap, decision), decision.reason, evidence)


def _fresh_traffic(database: Database, stream: Stream, after: int, count: int) -> _Fresh | None:
    """Current traffic, once the active model has `count` windows after the given one.

    Undersized windows count for their share.
    """
    min_samples, samples = stream.settings.window.policy.min_samples, 0
    with database.read() as tx:
        state = streams.get(tx, stream.name)
        fresh = []
        for window in windows.following(tx, stream.name, state.generation, after, _MAX_WINDOWS):
            fresh.append(window.id)
            if (samples := samples + min(window.samples, min_samples)) >= count * min_samples:
                break
        if not fresh or (samples < count * min_samples and len(fresh) < _MAX_WINDOWS):
            return None
        parts = sample_traffic(tx, stream, state, after=fresh[0] - 1)
    stream.active_scorer(state)  # a replica without the model must leave this to another
    return _Fresh(tuple(fresh), parts)


def _overdue(swap: Swap, now: datetime) -> SwapEvent | None:
    if now - swap.phase_time < _LONGEST_TRIAL:
        return None
    return Lapsed(f"too few windows came within {format_duration(_LONGEST_TRIAL)}")
