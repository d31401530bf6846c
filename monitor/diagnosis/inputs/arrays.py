"""The properties of any other numbers, such as sound or embeddings."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.diagnosis.changes import Change, Property, Trend, figure
from monitor.diagnosis.norms import Gaps
from monitor.domain.moments import Floats

NAMES = ("level", "spread")
_LEAST = 1e-12


def array_properties(samples: NDArray[Any]) -> Floats:
    rows = samples.reshape(len(samples), -1)
    level, spread = rows.mean(axis=1, dtype=np.float64), rows.std(axis=1, dtype=np.float64)
    return np.column_stack([level, np.log(spread + _LEAST)])


def array_changes(gaps: Gaps) -> list[Change]:
    sized = []
    usual, seen = math.exp(gaps.usual("spread")), math.exp(gaps.seen("spread"))
    if (steps := abs(gap := gaps.beyond("spread")) / 0.15) > 1:
        words = (
            f"vary {'more' if gap > 0 else 'less'} (deviation {figure(usual)} to {figure(seen)})"
        )
        sized.append(
            (steps, Change(Property.SPREAD, Trend.of(gap), f"values {words}", usual, seen))
        )
    before, after = gaps.usual("level"), gaps.seen("level")
    gap = gaps.beyond("level", [before * (seen / usual - 1)])
    if (steps := abs(gap) / (0.15 * usual)) > 1:
        words = f"are {'higher' if gap > 0 else 'lower'} (mean {figure(before)} to {figure(after)})"
        sized.append(
            (steps, Change(Property.LEVEL, Trend.of(gap), f"values {words}", before, after))
        )
    return [change for _, change in sorted(sized, key=lambda each: -each[0])]
