"""Choosing the windows on which models are compared, so that they stand for all the traffic."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from monitor.domain.swaps import StreamState
from monitor.domain.windows import Arrival, Window
from monitor.runtime.circumstances import firing_windows, read_traffic
from monitor.runtime.stream import Stream
from monitor.store import windows
from monitor.store.database import Transaction
from monitor.swaps.traffic import Traffic, newest_samples

_NEWEST_WINDOWS = 3  # of a segment that does not fire


class TrafficSample(NamedTuple):
    """Windows that stand for a share of the traffic, each cut down to the samples to read."""

    share: float
    windows: Sequence[Window]


def sample_traffic(
    tx: Transaction, stream: Stream, state: StreamState, *, after: int = 0
) -> list[TrafficSample]:
    """A sample of each group of segments that look alike. Those that fire are apart from the rest.

    Of a segment that has enough windows stored `after` the given one, only those are taken.
    """
    traffic = read_traffic(tx, stream.name, stream.settings)
    firing = firing_windows(tx, state, stream.settings, traffic)
    policy, usable = stream.settings.window.policy, {}
    for segment, own in traffic.by_segment.items():
        fresh = [window for window in own if window.id > after]
        fresh = max(fresh, _newest(own, policy.min_samples), key=len)
        breaching = [window for window in fresh if window.id in firing.get(segment, ())]
        usable[segment] = breaching or _newest(fresh, _NEWEST_WINDOWS * policy.samples)
    groups = [*traffic.alike(firing), *traffic.alike(usable.keys() - firing)]
    # A few stray samples cannot be judged by themselves, and weigh next to nothing.
    judged = [group for group in groups if traffic.samples(group) >= policy.min_samples]
    return [
        _sample(tx, stream, traffic, {segment: usable[segment] for segment in group})
        for group in judged or filter(None, [list(usable)])
    ]


def window_ids(parts: Sequence[TrafficSample]) -> tuple[int, ...]:
    return tuple(sorted(window.id for part in parts for window in part.windows))


def _newest(own: Sequence[Arrival], enough: int) -> list[Arrival]:
    samples = 0
    for count, window in enumerate(reversed(own), start=1):
        if (samples := samples + window.samples) >= enough:
            return list(own[-count:])
    return list(own)


def _sample(
    tx: Transaction, stream: Stream, traffic: Traffic, group: Mapping[str, Sequence[Arrival]]
) -> TrafficSample:
    share, most = traffic.share(group), stream.settings.swap.max_samples
    fewest = min(stream.settings.window.policy.min_samples, most)
    held = {segment: sum(window.samples for window in own) for segment, own in group.items()}
    quotas = traffic.quotas(held, fewest, max(round(share * most), fewest))
    wanted = [w.id for name, quota in quotas.items() for w in _newest(group[name], quota)]
    by_segment = defaultdict(list)
    for window in windows.by_id(tx, wanted):
        by_segment[window.segment].append(window)
    cut = (newest_samples(own, quotas[segment]) for segment, own in by_segment.items())
    return TrafficSample(share, [window for own in cut for window in own])
