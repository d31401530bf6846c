"""Whether there is a reason to score the zoo for a whole stream now, and on which windows."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from monitor.controller.choosing.inputs import read_samples, sample_traffic
from monitor.domain.alerts import Alert
from monitor.domain.assignment import Assignment
from monitor.domain.swaps import SELECTED, ActiveModel, Phase, Scope, StreamState, Swap, Trigger
from monitor.domain.tasks import Question
from monitor.domain.windows import Arrival
from monitor.runtime.circumstances import behind, circumstances, read_traffic
from monitor.runtime.stream import Stream
from monitor.store import swaps
from monitor.store.database import Transaction
from monitor.store.zoo import quarantines
from monitor.swaps.outlook import blocks_selection, outlook
from monitor.swaps.policy import cooldown_end


@dataclass(frozen=True)
class DueSelection:
    trigger: Trigger
    question: Question
    alert: Alert | None = None
    newest: datetime | None = None  # of its windows, if the source may have moved far beyond
    segments: Scope = None
    signature: tuple[float, ...] = ()


def due_selection(
    tx: Transaction, stream: Stream, state: StreamState, now: datetime, *, homeward: bool
) -> DueSelection | None:
    """`homeward` says whether it is time to look at the home model again."""
    settings, policy = stream.settings, stream.settings.swap.policy
    if any(map(blocks_selection, swaps.unfinished(tx, stream.name))):
        return None
    last = swaps.cooling(tx, stream.name)
    if last and now < cooldown_end(last, policy) and not state.selection_requested:
        return None
    quarantined = quarantines.of_stream(tx, stream.name, now)
    if state.selection_requested:
        samples = read_samples(tx, stream, Assignment(state), None)
        return DueSelection(Trigger.REQUEST, Question(state.default, samples, quarantined))
    at = circumstances(tx, state, settings, now)
    if outlook(at, policy, now).may_select:
        alert = next(alert for alert in at.alerts if alert.segment in at.firing)
        samples = sample_traffic(at.traffic, at.firing, settings, state.model)
        newest = at.traffic.newest_time if at.behind != 0 else None
        question = Question(state.default, samples, quarantined)
        return DueSelection(Trigger.RULE, question, alert, newest)

    arrival = swaps.find(tx, state.arrival) if homeward else None
    if not (arrival and may_return_home(stream, state.default, arrival, at.unfinished)):
        return None
    traffic = read_traffic(tx, stream.name, settings)
    recent = [window for own in traffic.by_segment.values() for window in own]
    if not has_enough(stream, [w for w in recent if w.generation == state.default_generation]):
        return None
    after = max(arrival.evidence.windows, default=0)
    samples = sample_traffic(traffic, at.firing, settings, state.model, after=after)
    is_behind = behind(tx, stream.name, settings, traffic.newest_time, now) != 0
    question = Question(state.default, samples, quarantined, homeward=True)
    return DueSelection(Trigger.HOME, question, newest=traffic.newest_time if is_behind else None)


def may_return_home(
    stream: Stream, active: ActiveModel, arrival: Swap | None, unfinished: Sequence[Swap]
) -> bool:
    """A model that the daemon chose may go on looking healthy after its shift has passed."""
    is_away = stream.settings.swap.return_home and active.model != stream.settings.model
    is_waiting = any(swap.phase is Phase.APPROVAL or blocks_selection(swap) for swap in unfinished)
    was_chosen = arrival and (arrival.trigger in SELECTED or arrival.evidence.by_probation)
    return is_away and bool(was_chosen) and not is_waiting and not active.pinned


def has_enough(stream: Stream, some: Sequence[Arrival]) -> bool:
    fewest = min(stream.settings.window.policy.min_samples, stream.settings.swap.max_samples)
    return sum(window.samples for window in some) >= fewest


def lags(stream: Stream, due: DueSelection) -> bool:
    """Whether the source has moved so far on that the windows no longer describe today's data."""
    if due.newest is None:
        return False
    with closing(stream.open_archive()) as archive:
        newest = archive.newest_time()
    return newest is not None and newest - due.newest > stream.settings.swap.max_lag
