"""Rules: conditions on a signal."""

from dataclasses import dataclass

from monitor.alerts.sequential import DEFAULT_MIN_EFFECT, Budget
from monitor.domain.signals import SIGNALS, Need, Scores, Signal, Subject

SIGNIFICANT = 0.01
"""A single window with a lower p-value does not look like the reference."""


@dataclass(frozen=True)
class Rule:
    """Exactly one of `above`, `below` and `budget` is set."""

    name: str
    signal: Signal = Signal.DRIFT
    layer: str | None = None
    above: float | None = None
    below: float | None = None
    budget: Budget | None = None
    min_effect: float = DEFAULT_MIN_EFFECT
    for_windows: int = 1
    resolve_at: float | None = None  # the threshold, unless given
    resolve_windows: int = 1
    select_model: bool = False
    severity: str = "warning"

    @property
    def watches_health(self) -> bool:
        return SIGNALS[self.signal].subject is Subject.STREAM

    @property
    def needs_baseline(self) -> bool:
        return self.budget is not None or Need.BASELINE in SIGNALS[self.signal].needs

    @property
    def threshold(self) -> float | None:
        return self.below if self.above is None else self.above

    def value(self, scores: Scores) -> float | None:
        """The number that the rule judges: under a budget, the signal's p-value."""
        if self.budget is None:
            return scores.value(self.signal, self.layer)
        return scores.signals.get(self.judges)

    @property
    def judges(self) -> str:
        """The name under which that number is stored."""
        if self.budget is None:
            return self.signal
        return Signal.P_VALUE if self.tests_inputs else f"{self.signal}_p_value"

    @property
    def tests_inputs(self) -> bool:
        return SIGNALS[self.signal].subject is Subject.INPUTS

    def breached_by(self, value: float) -> bool:
        return self._beyond(value, self.threshold)

    def recovered_at(self, value: float) -> bool:
        """Between `resolve_at` and the threshold, a value neither fires nor resolves."""
        return not self._beyond(
            value, self.threshold if self.resolve_at is None else self.resolve_at
        )

    def _beyond(self, value: float, bound: float | None) -> bool:
        if bound is None:
            return value < SIGNIFICANT
        return value < bound if self.above is None else value > bound
