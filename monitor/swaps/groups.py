"""Grouping segments that shifted alike, so that they share one comparison and one decision."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np

from monitor.domain.assignment import Assignment
from monitor.domain.swaps import Phase, Swap, SwapState, Trigger
from monitor.drift.signatures import ShiftSignature, distances
from monitor.swaps.policy import SwapPolicy, cooldown_end

JOINABLE_FOR = timedelta(hours=1)
"""After this long, a segment that shifts is another incident, with a comparison of its own."""

_STANDING = (Phase.SHADOW, Phase.APPROVAL, Phase.APPLYING)


def alike(
    signatures: Mapping[str, ShiftSignature],
) -> Iterator[tuple[list[str], tuple[float, ...]]]:
    """Each group with its signature. The first is that of the segment that shifted farthest."""
    names = np.array(sorted(signatures), dtype=object)
    values = np.array([signatures[name].values for name in names])
    samples = np.array([signatures[name].samples for name in names])
    while len(names):
        seed = np.linalg.norm(values, axis=1).argmax()
        # The seed is as noisy as the others, so the group is drawn again around their mean.
        near = distances(values, 1 / (1 / samples + 1 / samples[seed]), values[seed]) <= 1
        for _ in range(2):
            centre = np.average(values[near], axis=0, weights=samples[near])
            drawn = distances(values, samples, centre) <= 1
            near = drawn if drawn.any() else np.arange(len(names)) == seed
        centre = np.average(values[near], axis=0, weights=samples[near])
        yield names[near].tolist(), tuple(centre.round(4).tolist())
        names, values, samples = names[~near], values[~near], samples[~near]


def nearest(signature: ShiftSignature, groups: Sequence[Swap]) -> Swap | None:
    """The decision that was made for such a shift, if one was."""
    # A group may be one segment, whose signature is as noisy as this one.
    samples = np.float64(signature.samples / 2)

    def distance(swap: Swap) -> float:
        centre = np.array(swap.evidence.signature)
        return float(distances(signature.values, np.asarray(samples), centre))

    best = min(groups, key=distance, default=None)
    return best if best and distance(best) <= 1 else None


def is_joinable(swap: Swap, assignment: Assignment, policy: SwapPolicy, now: datetime) -> bool:
    """Whether the decision still stands, for segments that fire later and look alike."""
    if swap.trigger is not Trigger.RULE or not swap.evidence.signature:
        return False
    if swap.phase in _STANDING:
        return True
    if swap.state is SwapState.KEPT:
        return bool(swap.evidence.candidates) and now < cooldown_end(swap, policy)
    is_recent = swap.activated_at is not None and now - swap.activated_at < JOINABLE_FOR
    return is_recent and not swap.joins and assignment.serves(swap.id)
