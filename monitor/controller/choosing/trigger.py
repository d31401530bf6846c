"""Whether there is a reason to score the zoo now, and on which windows."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from monitor.controller.choosing.inputs import TrafficSample, sample_traffic
from monitor.domain.alerts import Alert
from monitor.domain.swaps import SELECTED, Phase, StreamState, Trigger
from monitor.runtime.circumstances import behind, circumstances
from monitor.runtime.stream import Stream
from monitor.store import swaps
from monitor.store.database import Transaction
from monitor.swaps.outlook import Circumstances, blocks_selection, outlook
from monitor.swaps.policy import cooldown_end


@dataclass(frozen=True)
class DueSelection:
    trigger: Trigger
    samples: Sequence[TrafficSample]
    alert: Alert | None = None
    may_lag: bool = False


def due_selection(
    tx: Transaction, stream: Stream, state: StreamState, now: datetime, *, homeward: bool
) -> DueSelection | None:
    """`homeward` says whether it is time to look at the home model again."""
    policy = stream.settings.swap.policy
    if policy.mode == "off" or state.pinned:
        return None
    if any(map(blocks_selection, swaps.unfinished(tx, stream.name))):
        return None
    if state.selection_requested:
        return DueSelection(Trigger.REQUEST, sample_traffic(tx, stream, state))
    if (last := swaps.cooling(tx, stream.name)) and now < cooldown_end(last, policy):
        return None
    at = circumstances(tx, state, stream.settings, now)
    if outlook(at, policy, now).may_select:
        alert = next(alert for alert in at.alerts if alert.segment in at.firing)
        return DueSelection(Trigger.RULE, sample_traffic(tx, stream, state), alert, at.behind != 0)
    return _homeward(tx, stream, at, now) if homeward else None


def lags(stream: Stream, due: DueSelection) -> bool:
    """Whether the source has moved so far on that the windows no longer describe today's data."""
    times = [window.time for sample in due.samples for window in sample.windows]
    if not times or not due.may_lag:
        return False
    with closing(stream.open_archive()) as archive:
        newest = archive.newest_time()
    return newest is not None and newest - max(times) > stream.settings.swap.max_lag


def _homeward(
    tx: Transaction, stream: Stream, at: Circumstances, now: datetime
) -> DueSelection | None:
    """A model that the daemon chose may go on looking healthy after its shift has passed."""
    settings = stream.settings
    if not settings.swap.return_home or at.state.model == settings.model:
        return None
    arrival = swaps.arrival(tx, at.state)
    if arrival is None or arrival.trigger not in SELECTED:
        return None
    if any(swap.phase is Phase.APPROVAL for swap in at.unfinished):
        return None
    after = max(arrival.evidence.windows, default=0)
    samples = sample_traffic(tx, stream, at.state, after=after)
    taken = [window for sample in samples for window in sample.windows]
    fresh = sum(w.samples for w in taken if w.origin.generation == at.state.generation)
    if fresh < min(settings.window.policy.min_samples, settings.swap.max_samples):
        return None
    unread = behind(tx, stream.name, settings, max(window.time for window in taken), now)
    return DueSelection(Trigger.HOME, samples, may_lag=unread != 0)
