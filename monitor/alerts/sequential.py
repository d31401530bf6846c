"""A sequential test that keeps to a false-alarm budget.

Evidence is a CUSUM (Page, 1954) of `¾ · log(0.05 / p)`, so windows under p = 0.05 add to it and
the others take from it. On clean data `exp(step)` has mean 0.42. While that mean is at most 1, the
evidence takes on average at least `exp(limit)` windows to reach `limit`, however they are split
among segments. So the budget holds even if small p-values come twice as often as they should.
"""

import math
import re
from dataclasses import dataclass
from datetime import timedelta

from monitor.domain.time import format_duration, parse_duration

DEFAULT_MIN_EFFECT = 0.3
"""In standard deviations of single samples, along the direction of the shift."""

NEUTRAL_P = 0.05
"""A window with a lower p-value adds to the evidence."""

_TRUST = 0.75
_CONCLUSIVE_P = 1e-50
_LARGEST_STEP = 0.6  # of the limit
_HOLD = 7.0  # what about four clean windows take away
_LOWEST_LIMIT = 2.0


@dataclass(frozen=True)
class Budget:
    """How many false alarms are acceptable in a period."""

    alarms: float
    period: timedelta

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """Raises `ValueError` with the fix.

        >>> print(Budget.parse("1/30d"), Budget.parse("2 / h"))
        1/30d 2/1h
        """
        match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*/\s*(\S.*)", text)
        if not match:
            raise ValueError(f"{text!r} is not a budget; write it like 1/30d or 2/12h")
        alarms, period = float(match[1]), match[2].strip()
        duration = parse_duration(f"1{period}" if period in set("smhdw") else period)
        if not alarms or not duration:
            raise ValueError(f"{text!r} cannot be kept; both parts must be above zero, like 1/30d")
        return cls(alarms, duration)

    @property
    def per_second(self) -> float:
        return self.alarms / self.period.total_seconds()

    def __str__(self) -> str:
        return f"{self.alarms:g}/{format_duration(self.period)}"


def threshold(budget: Budget, windows_per_second: float) -> float:
    """The evidence at which a rule fires, given the rate of the whole stream.

    >>> round(threshold(Budget.parse("1/30d"), windows_per_second=1.0), 1)
    14.8
    """
    return math.log(max(windows_per_second / budget.per_second, math.exp(_LOWEST_LIMIT)))


def accumulate(
    evidence: float, p_value: float, effect_size: float | None, min_effect: float, limit: float
) -> float:
    """The evidence after one more window. An unknown effect size leaves it to the p-value.

    Evidence that reaches `limit` is held a little above it, and drops to 0 once clean windows have
    used that margin up. An alert thus resolves soon, however long the shift lasted.

    >>> accumulate(0.0, p_value=0.4, effect_size=0.0, min_effect=0.3, limit=15.0)
    0.0
    >>> accumulate(9.0, p_value=1e-9, effect_size=2.0, min_effect=0.3, limit=15.0)
    22.0
    """
    trivial = effect_size is not None and effect_size < min_effect
    step = _step(1.0 if trivial else p_value, limit)
    if evidence >= limit:
        held = min(evidence, limit + _HOLD) + step
        return min(held, limit + _HOLD) if held >= limit else 0.0
    evidence = max(evidence + step, 0.0)
    return limit + _HOLD if evidence >= limit else evidence


def _step(p_value: float, limit: float) -> float:
    if p_value <= _CONCLUSIVE_P:
        return limit
    # The far tail of a p-value is extrapolated, so one window is seldom trusted alone.
    return min(_TRUST * math.log(NEUTRAL_P / p_value), _LARGEST_STEP * limit)
