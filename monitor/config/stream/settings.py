"""One entry of `streams:`."""

from collections import Counter
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from monitor.alerts.rules import Rule
from monitor.config.base import ConfigPath, Duration, Name, Settings
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.config.stream.labels import LabelSettings
from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.rules import RuleSettings
from monitor.config.stream.sources import SourceSettings
from monitor.config.stream.swap import SwapSettings
from monitor.config.stream.uncertainty import SngpSettings, UncertaintySettings
from monitor.domain.signals import SIGNALS, Need
from monitor.drift.windows import WindowPolicy

MAX_WINDOW = 10_000_000


class WindowSettings(Settings):
    samples: Annotated[int, Field(ge=1, le=MAX_WINDOW)] = 256
    min_samples: Annotated[int, Field(ge=1)] | None = None
    max_age: Duration = timedelta(minutes=5)

    @property
    def policy(self) -> WindowPolicy:
        half = (self.samples + 1) // 2
        return WindowPolicy(self.samples, self.min_samples or half, self.max_age)

    @model_validator(mode="after")
    def _is_reachable(self) -> Self:
        if (self.min_samples or 0) > self.samples:
            raise ValueError(
                f".min_samples: {self.min_samples} is never reached; use at most {self.samples}"
            )
        if not self.max_age:
            raise ValueError(".max_age: would close every window at once; use more than 0s")
        return self


class SamplingSettings(Settings):
    """Scoring only a share of the records while the worker is far behind."""

    when_behind: Duration
    keep: Annotated[float, Field(gt=0, le=1)] = 0.1


class EstimateSettings(Settings):
    enabled: bool = True
    every: Duration | None = None  # None is each window if a rule watches it, else each minute
    max_samples: Annotated[int, Field(ge=1, le=65_536)] = 256
    pool_episode: bool = False


class StreamSettings(Settings):
    source: SourceSettings
    zoo: ConfigPath
    model: Name
    records: DecodeSettings = DecodeSettings()
    max_segments: Annotated[int, Field(ge=1, le=20_000)] = 1000
    sampling: SamplingSettings | None = None
    window: WindowSettings = WindowSettings()
    drift: DriftSettings = DriftSettings()
    compute: Annotated[ComputeSettings, Field(validate_default=True)] = ComputeSettings()
    uncertainty: UncertaintySettings | None = None
    estimate: EstimateSettings = EstimateSettings()
    labels: LabelSettings | None = None
    keep_examples: bool = False  # whether the database holds thumbnails of alerts
    rules: tuple[RuleSettings, ...] = ()
    swap: SwapSettings = SwapSettings()

    @cached_property
    def built_rules(self) -> tuple[Rule, ...]:
        return tuple(rule.build() for rule in self.rules)

    @field_validator("compute")
    @classmethod
    def _stops_early(cls, compute: ComputeSettings, info: ValidationInfo) -> ComputeSettings:
        """Outputs take the whole pass, so `drift.first_layers` gives them only on request."""
        drift = info.data.get("drift")
        if drift and drift.first_layers and "outputs" not in compute.model_fields_set:
            return compute.model_copy(update={"outputs": False})
        return compute

    @model_validator(mode="after")
    def _rules_can_fire(self) -> Self:
        names = Counter(rule.name for rule in self.rules)
        for index, rule in enumerate(self.rules):
            at = f".rules[{index}]"
            if names[rule.name] > 1:
                raise ValueError(f"{at}.name: two rules are called {rule.name}; rename one")
            for need in SIGNALS[rule.signal].needs:
                if lacking := self._lacking(need):
                    raise ValueError(f"{at}.signal: {rule.signal} needs {lacking}")
        return self

    def _lacking(self, need: Need) -> str | None:
        """What to set to meet the need. Baselines and labels can come without a setting."""
        match need:
            case Need.OUTPUTS if not self.compute.outputs:
                return "compute.outputs: true"
            case Need.ESTIMATE if not self.estimate.enabled:
                return "estimate.enabled: true"
            case Need.ESTIMATOR if not self.uncertainty:
                return "an estimator; set uncertainty"
            case Need.ESTIMATOR if isinstance(self.uncertainty, SngpSettings):
                return self._lacking(Need.OUTPUTS)  # the other estimators make their own passes
            case Need.FILL if all(feature.fill is None for feature in self.records.features):
                return "a feature with a fill; rows that lack a value count in rejection_rate"
            case Need.CATEGORIES if not any(each.categories for each in self.records.features):
                return "a feature with categories, in records.features"
            case Need.VARIANCE:
                return self._lacking(Need.ESTIMATOR if self.uncertainty else Need.OUTPUTS)
        return None
