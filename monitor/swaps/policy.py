"""When selection may run, and how a swap is judged afterwards."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Literal, NamedTuple

from monitor.domain.decisions import Candidate, Decision, Outcome
from monitor.domain.swaps import Phase, Swap, SwapState

Mode = Literal["recommend", "auto", "off"]

_SAME_DATA = 1.5  # the factor within which a model's drift counts as unchanged
_AS_ACCURATE = 0.005


@dataclass(frozen=True)
class SwapPolicy:
    mode: Mode
    cooldown: timedelta
    max_per_day: int
    max_lag: timedelta
    max_samples: int
    shadow_windows: int
    approval: bool
    probation_windows: int
    max_accuracy_drop: float
    quarantine: timedelta
    return_home: bool


class Verdict(Enum):
    PASSED = auto()
    FAILED = auto()
    MOOT = auto()  # the data has changed again, so nothing can be learnt of the swap


class Accuracy(NamedTuple):
    value: float
    samples: int


def is_cooling_down(last: Swap | None, policy: SwapPolicy, now: datetime) -> bool:
    return last is not None and now - (last.activated_at or last.time) < policy.cooldown


def carries_majority(firing: Collection[str], recent: Iterable[tuple[str, int]]) -> bool:
    """Whether the firing segments have at least half of the recent samples.

    One model serves every segment, so a swap for a few would come at the others' cost.

    >>> carries_majority({"gate"}, [("gate", 256), ("yard", 256), ("dock", 256)])
    False
    """
    return sum(samples if segment in firing else -samples for segment, samples in recent) >= 0


def is_stale(window_time: datetime, newest_record: datetime | None, policy: SwapPolicy) -> bool:
    """Whether the source has moved so far on that the window no longer describes today's data."""
    return newest_record is not None and newest_record - window_time > policy.max_lag


def after_shadow(policy: SwapPolicy) -> tuple[SwapState, Phase]:
    """Where a chosen swap goes once it needs no more data."""
    if policy.mode == "recommend":
        return SwapState.RECOMMENDED, Phase.APPROVAL
    return SwapState.PENDING, Phase.APPROVAL if policy.approval else Phase.APPLYING


def home_fits_again(home: Candidate, active: Candidate) -> bool:
    """Leaving home took a clear gain and returning takes none, so a borderline stream stays put."""
    if home.excluded or home.drift is None or active.drift is None:
        return False
    if home.estimated_accuracy is not None and active.estimated_accuracy is not None:
        return home.estimated_accuracy >= active.estimated_accuracy - _AS_ACCURATE
    return home.drift <= active.drift


def judge_rematch(swap: Swap, rematch: Decision) -> Verdict:
    """Judge a swap by a comparison of its two models on the first windows after it.

    If the old model's drift has moved, the data has, and the swap is not to blame for losing.
    """
    if rematch.outcome is Outcome.UNKNOWN:
        return Verdict.PASSED
    then = _drift_of(swap.from_model, swap.evidence.shadow or swap.evidence.candidates)
    now = _drift_of(swap.from_model, rematch.candidates)
    if not then or not now or not 1 / _SAME_DATA <= now / then <= _SAME_DATA:
        return Verdict.MOOT
    return Verdict.FAILED if rematch.outcome is Outcome.SWAP else Verdict.PASSED


def judge_labels(before: Accuracy, after: Accuracy, policy: SwapPolicy) -> Verdict:
    """Fail a swap that lost more accuracy than is allowed, and than chance explains."""
    variance = sum(each.value * (1 - each.value) / each.samples for each in (before, after))
    allowed = max(policy.max_accuracy_drop, 2 * math.sqrt(variance))
    return Verdict.FAILED if before.value - after.value > allowed else Verdict.PASSED


def _drift_of(name: str, candidates: Sequence[Candidate]) -> float | None:
    return next((each.drift for each in candidates if each.name == name), None)
