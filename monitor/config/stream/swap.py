"""A stream's `swap:`."""

from dataclasses import fields
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from monitor.config.base import Duration, Fraction, Settings
from monitor.config.stream.targets import PublishSettings, TargetSettings
from monitor.selection.choice import SelectionPolicy, Strategy
from monitor.swaps.policy import Mode, SwapPolicy

Windows = Annotated[int, Field(ge=0, le=64)]


class SwapSettings(Settings):
    mode: Mode = "recommend"
    cooldown: Duration = timedelta(minutes=30)
    max_per_day: Annotated[int, Field(ge=1)] = 10
    max_lag: Duration = timedelta(minutes=15)
    max_samples: Annotated[int, Field(ge=1, le=65_536)] = 1024

    strategy: Strategy = SelectionPolicy.strategy
    min_gain: Fraction = SelectionPolicy.min_gain
    min_accuracy_gain: Fraction = SelectionPolicy.min_accuracy_gain
    accuracy_floor: Fraction = SelectionPolicy.accuracy_floor
    same_classes: bool = SelectionPolicy.same_classes

    shadow_windows: Windows = 0
    approval: bool = False
    probation_windows: Windows = 3
    max_accuracy_drop: Fraction = 0.05
    quarantine: Duration = timedelta(days=1)
    return_home: bool = True

    publish: PublishSettings | None = None
    target: TargetSettings | None = None
    restore_target: bool = False

    @property
    def policy(self) -> SwapPolicy:
        return SwapPolicy(**self._keys_of(SwapPolicy))

    @property
    def selection(self) -> SelectionPolicy:
        return SelectionPolicy(**self._keys_of(SelectionPolicy))

    def _keys_of(self, policy: type[SwapPolicy | SelectionPolicy]) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(policy)}
