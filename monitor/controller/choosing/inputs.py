"""Choosing the windows on which models are compared, so that they stand for all the traffic."""

from collections.abc import Collection, Mapping, Sequence

from monitor.config.stream.settings import StreamSettings
from monitor.domain.assignment import Assignment
from monitor.domain.swaps import Scope
from monitor.domain.tasks import TrafficSample
from monitor.domain.windows import Arrival
from monitor.runtime.circumstances import calling_alerts, firing_windows, read_traffic
from monitor.runtime.stream import Stream
from monitor.store.database import Transaction
from monitor.swaps.traffic import Traffic

_NEWEST_WINDOWS = 3  # of a segment that does not fire

Breaches = Mapping[str, Collection[int]]
"""For each firing segment, the ids of the windows that breached."""


def read_samples(
    tx: Transaction, stream: Stream, assignment: Assignment, segments: Scope, *, after: int = 0
) -> tuple[TrafficSample, ...]:
    """Of all the traffic that a swap of these segments would move."""
    name, settings = stream.name, stream.settings
    traffic = read_traffic(tx, name, settings, assignment.members(segments))
    firing = firing_windows(tx, assignment, settings, traffic, calling_alerts(tx, name, settings))
    model = assignment.of_all(segments).model
    return sample_traffic(traffic, firing, settings, model, after=after)


def sample_traffic(
    traffic: Traffic, firing: Breaches, settings: StreamSettings, model: str, *, after: int = 0
) -> tuple[TrafficSample, ...]:
    """A sample of each group of segments that look alike. Those that fire are apart from the rest.

    Of a segment that has enough windows stored `after` the given one, only those are taken.
    """
    usable = {
        name: telling_windows(own, firing.get(name, ()), settings, after)
        for name, own in traffic.by_segment.items()
    }
    groups = [*traffic.alike(firing, model), *traffic.alike(usable.keys() - firing, model)]
    # A few stray samples cannot be judged by themselves, and weigh next to nothing.
    min_samples = settings.window.policy.min_samples
    judged = [group for group in groups if traffic.samples(group) >= min_samples]
    return tuple(
        sample_of(traffic, {name: usable[name] for name in group}, settings)
        for group in judged or filter(None, [list(usable)])
    )


def telling_windows(
    own: Sequence[Arrival], breaching: Collection[int], settings: StreamSettings, after: int = 0
) -> list[Arrival]:
    """Those that breached, or else the segment's newest."""
    policy = settings.window.policy
    fresh = [window for window in own if window.id > after]
    fresh = max(fresh, _newest(own, policy.min_samples), key=len)
    found = [window for window in fresh if window.id in breaching]
    return found or _newest(fresh, _NEWEST_WINDOWS * policy.samples)


def sample_of(
    traffic: Traffic, group: Mapping[str, Sequence[Arrival]], settings: StreamSettings
) -> TrafficSample:
    share, most = traffic.share(group), settings.swap.max_samples
    fewest = min(settings.window.policy.min_samples, most)
    held = {segment: sum(window.samples for window in own) for segment, own in group.items()}
    taken = {}
    for name, quota in traffic.quotas(held, fewest, max(round(share * most), fewest)).items():
        for window in reversed(_newest(group[name], quota)):
            taken[window.id] = min(window.samples, quota)
            quota -= window.samples
    return TrafficSample(share, taken)


def _newest(own: Sequence[Arrival], enough: int) -> list[Arrival]:
    samples = 0
    for count, window in enumerate(reversed(own), start=1):
        if (samples := samples + window.samples) >= enough:
            return list(own[-count:])
    return list(own)
