"""What an incident's surroundings say: how it set in, and whether it has happened before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum, auto

import numpy as np

from monitor.diagnosis.changes import VAGUE, Change
from monitor.domain.alerts import Alert
from monitor.domain.swaps import Swap, SwapState
from monitor.domain.time import format_duration

_CALM, _RISEN = 0.25, 0.75  # of the way from the calm level to today's


class Onset(StrEnum):
    SUDDEN = auto()
    GRADUAL = auto()


@dataclass(frozen=True)
class Precedent:
    alert_id: int
    swap_id: int | None  # the one that was made for it
    text: str


def onset(drifts: Sequence[float]) -> Onset | None:
    """From a segment's drift up to the alert, oldest first. None where that does not tell.

    >>> onset([0.01, 0.01, 0.01, 0.4, 0.5]), onset([0.01, 0.04, 0.08, 0.12, 0.2, 0.3, 0.4])
    (<Onset.SUDDEN: 'sudden'>, <Onset.GRADUAL: 'gradual'>)
    """
    sizes = np.sqrt(drifts)  # drift grows with the square of a shift
    if len(sizes) < 2 or sizes[-1] <= 1.5 * (calm := np.quantile(sizes, 0.1, method="lower")):
        return None
    progress = (sizes - calm) / (sizes[-1] - calm)
    rise = progress[np.flatnonzero(progress < _CALM)[-1] + 1 :]
    on_the_way = int(np.argmax(rise >= _RISEN))
    if on_the_way <= 1:  # the window in which a shift begins is a mixture
        return Onset.SUDDEN if sizes[-1] > 2 * calm else None
    return Onset.GRADUAL if on_the_way >= 3 else None


def lookalikes(alert: Alert, changes: Sequence[Change], earlier: Iterable[Alert]) -> list[Alert]:
    """The ended alerts with the same first cause: those of its segment first, then the newest."""
    if not changes or (first := changes[0]).property in VAGUE:
        return []

    def is_alike(other: Alert) -> bool:
        theirs = (other.diagnosis or {}).get("changes") or [{}]
        cause = [theirs[0].get(key) for key in ("property", "direction", "subject")]
        has_ended = other.resolved_at is not None and other.resolved_at <= alert.time
        is_same = cause == [first.property, first.direction, first.subject]
        return other.id != alert.id and has_ended and is_same

    alike = filter(is_alike, earlier)
    return sorted(alike, key=lambda each: (each.segment == alert.segment, each.id), reverse=True)


def precedent(alert: Alert, cases: Sequence[tuple[Alert, Swap | None]]) -> Precedent | None:
    """The first lookalike for which a swap was made, or else the first. Each has its decision."""
    if not cases:
        return None
    swapped = [(other, swap) for other, swap in cases if swap and swap.activated_at]
    other, swap = swapped[0] if swapped else (cases[0][0], None)
    ended = other.resolved_at or other.time
    lasted = format_duration(_rounded(ended - other.time))
    if swap is None:
        outcome = f"ended after {lasted} without a swap"
    elif swap.state is SwapState.ROLLED_BACK:
        outcome = f"a swap to {swap.to_model} did not mend: that was rolled back"
    else:
        outcome = f"ended after a swap to {swap.to_model}"
    where = f" on {other.segment}" if other.segment and other.segment != alert.segment else ""
    text = f"It resembles alert {other.id}{where} ({other.time:%Y-%m-%d %H:%M}), which {outcome}."
    return Precedent(other.id, swap.id if swap else None, text)


def _rounded(duration: timedelta) -> timedelta:
    seconds = max(duration.total_seconds(), 1)
    unit = 3600 if seconds > 36_000 else 60 if seconds > 120 else 1
    return timedelta(seconds=unit * round(seconds / unit))
