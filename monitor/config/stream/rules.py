"""A stream's `rules:`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from monitor.alerts.rules import Rule
from monitor.alerts.sequential import DEFAULT_MIN_EFFECT, Budget
from monitor.config.base import Name, Settings
from monitor.domain.alerts import Builtin
from monitor.domain.signals import SIGNALS, Scale, Signal
from monitor.domain.time import parse_duration

_DURATIONS = [signal for signal, spec in SIGNALS.items() if spec.scale is Scale.SECONDS]
_BOUNDS = ("above", "below", "resolve_at")

Count = Annotated[int, Field(ge=1, le=100_000)]


class RuleSettings(Settings):
    name: Name
    signal: Signal = Signal.DRIFT
    layer: str | None = None
    above: float | None = None
    below: float | None = None
    false_alarms: Annotated[Budget, PlainValidator(lambda v: Budget.parse(str(v)))] | None = None
    min_effect: Annotated[float, Field(ge=0)] = DEFAULT_MIN_EFFECT
    for_windows: Count = 1
    resolve_at: float | None = None
    resolve_windows: Count = 1
    select_model: bool = False
    severity: Literal["info", "warning", "critical"] = "warning"

    def build(self) -> Rule:
        keys = {key: value for key, value in self if key != "false_alarms"}
        return Rule(budget=self.false_alarms, **keys)

    @model_validator(mode="before")
    @classmethod
    def _durations_as_seconds(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or keys.get("signal") not in _DURATIONS:
            return keys
        given = (key for key in _BOUNDS if keys.get(key) is not None)
        return keys | {key: parse_duration(str(keys[key])).total_seconds() for key in given}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if [self.above, self.below, self.false_alarms].count(None) != 2:
            raise ValueError("give exactly one of above, below and false_alarms")
        if self.name in set(Builtin):
            raise ValueError(".name: that is a built-in alert's name; choose another")
        if self.layer and (self.signal is not Signal.DRIFT or self.false_alarms):
            raise ValueError(".layer: goes with signal: drift and a threshold; remove it")
        if self.select_model and self.build().watches_health:
            raise ValueError(f".select_model: another model cannot mend {self.signal}; remove it")
        if self.false_alarms:
            self._check_budget()
        else:
            self._check_threshold()
        return self

    def _check_budget(self) -> None:
        if not SIGNALS[self.signal].has_p_value:
            raise ValueError(f".false_alarms: {self.signal} has no p-value; use above or below")
        if self.resolve_at is not None:
            raise ValueError(".resolve_at: goes with above or below; remove it")

    def _check_threshold(self) -> None:
        if "min_effect" in self.model_fields_set:
            raise ValueError(".min_effect: goes with false_alarms; remove it")
        is_fraction = SIGNALS[self.signal].scale is Scale.FRACTION
        for key in _BOUNDS:
            if is_fraction and not 0 <= (getattr(self, key) or 0) <= 1:
                raise ValueError(f".{key}: {self.signal} is a fraction; use 0 to 1")
        self._check_reach()
        if self.resolve_at is not None and self.build().breached_by(self.resolve_at):
            side = f"at least {self.below}" if self.above is None else f"at most {self.above}"
            raise ValueError(f".resolve_at: would resolve while breached; use {side}")

    def _check_reach(self) -> None:
        least, most = SIGNALS[self.signal].scale.range
        if self.below is not None and self.below <= least:
            raise ValueError(f".below: {self.signal} is never below {least}; use more")
        if self.above is not None and most is not None and self.above >= most:
            raise ValueError(f".above: {self.signal} is never above {most}; use less")
        if self.resolve_at is not None and self.resolve_at < least:
            raise ValueError(f".resolve_at: {self.signal} is never below {least}; use more")
