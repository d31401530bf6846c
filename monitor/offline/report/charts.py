"""A signal as the coordinates of a small line chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.alerts.rules import Rule
from monitor.domain.signals import SIGNALS, Scale, Signal

CHARTED = (
    *(Signal.DRIFT, Signal.ADJUSTED_DRIFT, Signal.ESTIMATED_ACCURACY, Signal.ACCURACY),
    *(Signal.CONFIDENCE, Signal.CLASS_MIX_CHANGE),
)


class ChartPoint(NamedTuple):
    at: float  # from 0 to 1
    low: float
    mean: float
    high: float


@dataclass(frozen=True)
class Chart:
    """Coordinates are percentages from the top left."""

    title: str
    top: str  # the value at the top; the bottom is 0
    ends: tuple[str, str]
    line: Sequence[tuple[float, float]]
    band: Sequence[tuple[float, float]]  # around the extremes
    limits: Sequence[tuple[float, str]]
    spans: Sequence[tuple[float, float]]  # the start and width of each alert


def signals_for(rules: Sequence[Rule]) -> list[Signal]:
    watched = (rule.signal for rule in rules if not rule.watches_health)
    return list(dict.fromkeys([*CHARTED, *watched]))


def chart(
    signal: Signal,
    points: Sequence[ChartPoint],
    ends: tuple[str, str],
    rules: Sequence[Rule],
    alerting: Sequence[tuple[float, float]] = (),
) -> Chart:
    spec, own = SIGNALS[signal], [r for r in rules if r.signal is signal and not r.layer]
    limits = [(rule.threshold, rule.name) for rule in own if rule.threshold is not None]
    highest = max([point.high for point in points] + [limit for limit, _ in limits])
    is_fraction = spec.scale is Scale.FRACTION
    top = 1.0 if is_fraction else 1.05 * highest or 1.0

    def place(at: float, value: float) -> tuple[float, float]:
        return _percent(at), _percent(1 - value / top)

    return Chart(
        title=spec.label,
        top="100%" if is_fraction else f"{top:.3g}",
        ends=ends,
        line=[place(point.at, point.mean) for point in points],
        band=[place(p.at, p.high) for p in points] + [place(p.at, p.low) for p in points[::-1]],
        limits=[(place(0, limit)[1], f"{name} at {limit:g}") for limit, name in limits],
        spans=[(_percent(a), max(_percent(b) - _percent(a), 0.3)) for a, b in alerting],
    )


def _percent(share: float) -> float:
    return round(100 * min(max(share, 0), 1), 2)
