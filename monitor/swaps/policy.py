"""A stream's rules for swapping, and how a swap is judged afterwards."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Literal, NamedTuple

from monitor.domain.decisions import Candidate, Decision, Outcome
from monitor.domain.swaps import Swap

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
    adapts: bool
    per_segment: bool
    max_models_in_use: int
    max_total_per_day: int

    @property
    def needs_approval(self) -> bool:
        return self.mode == "recommend" or self.approval


class Verdict(Enum):
    PASSED = auto()
    FAILED = auto()
    OUTDATED = auto()  # the old model does better, but only since the data changed again
    UNKNOWN = auto()


class Accuracy(NamedTuple):
    value: float
    samples: int


def cooldown_end(last: Swap, policy: SwapPolicy) -> datetime:
    return last.cooldown_start + policy.cooldown


def swaps_each(made: Sequence[Swap], segments: Collection[str]) -> dict[str, int]:
    """How many of these swaps each segment has had. One of the whole stream counts for all."""
    own = Counter(name for swap in made for name in swap.segments or ())
    shared = sum(swap.segments is None for swap in made)
    return {name: shared + own[name] for name in segments}


def home_fits_again(home: Candidate, active: Candidate) -> bool:
    """Leaving home took a clear gain and returning takes none, so a borderline stream stays put."""
    if home.excluded or home.drift is None or active.drift is None:
        return False
    if home.estimated_accuracy is not None and active.estimated_accuracy is not None:
        return home.estimated_accuracy >= active.estimated_accuracy - _AS_ACCURATE
    return home.drift <= active.drift


def judge_rematch(swap: Swap, rematch: Decision) -> Verdict:
    """Judge a swap by a comparison of its two models on the first windows after it.

    If the old model's drift has moved, the data has, and the new model is not to blame for losing.
    """
    old = rematch.candidate(swap.from_model)
    if rematch.outcome is Outcome.UNKNOWN or old is None or old.drift is None:
        return Verdict.UNKNOWN
    if rematch.outcome is not Outcome.SWAP:
        return Verdict.PASSED
    then = _drift_of(swap.from_model, swap.evidence.shadow or swap.evidence.candidates)
    is_same_data = then and 1 / _SAME_DATA <= old.drift / then <= _SAME_DATA
    return Verdict.FAILED if is_same_data else Verdict.OUTDATED


def judge_labels(before: Accuracy, after: Accuracy, policy: SwapPolicy) -> Verdict:
    """Fail a swap that lost more accuracy than is allowed, and than chance explains."""
    variance = sum(each.value * (1 - each.value) / each.samples for each in (before, after))
    allowed = max(policy.max_accuracy_drop, 2 * math.sqrt(variance))
    return Verdict.FAILED if before.value - after.value > allowed else Verdict.PASSED


def _drift_of(name: str, candidates: Sequence[Candidate]) -> float | None:
    return next((each.drift for each in candidates if each.name == name), None)
