"""A stream's `swap:`."""

from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from monitor.config.base import Duration, Fraction, Settings, folder_of
from monitor.config.stream.targets import PublishSettings, TargetSettings
from monitor.selection.choice import SelectionPolicy, Strategy
from monitor.swaps.policy import Mode, SwapPolicy

Windows = Annotated[int, Field(ge=0, le=64)]

SHARED_WITH_KSERVE = "s3://", "gs://", "file://"
"""The stores that KServe and fsspec both know, and by the same names."""


def _location(text: str, info: ValidationInfo) -> str:
    if "://" in text:
        return text.rstrip("/")
    return str((folder_of(info) / Path(text).expanduser()).absolute())


class AdaptSettings(Settings):
    output: Annotated[str, Field(min_length=1), AfterValidator(_location)]  # a folder or a URL
    budget: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(minutes=5)
    max_models: Annotated[int, Field(ge=3, le=100)] = 8  # the active one, the one before, a new one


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
    adapt: AdaptSettings | None = None

    per_segment: bool = False
    max_models_in_use: Annotated[int, Field(ge=2, le=32)] = 8
    max_total_per_day: Annotated[int, Field(ge=1)] = 200

    @model_validator(mode="after")
    def _target_routes_by_segment(self) -> Self:
        if self.per_segment and self.target and self.target.type not in ("http", "command"):
            raise ValueError(
                f".per_segment: a {self.target.type} target serves one model to every segment; "
                "use an `http` or `command` target, or `publish` and a follower that routes"
            )
        return self

    @model_validator(mode="after")
    def _target_takes_new_files(self) -> Self:
        is_kserve = self.target and self.target.type == "kserve"
        if self.adapt and is_kserve and not self.adapt.output.startswith(SHARED_WITH_KSERVE):
            raise ValueError(".adapt.output: KServe needs a URL, like s3://models/adapted")
        is_mlflow = self.target and self.target.type == "mlflow"
        if self.adapt and is_mlflow and "://" not in self.adapt.output:
            raise ValueError(".adapt.output: MLflow registers only URLs, like s3://models/adapted")
        return self

    @property
    def routing_doubt(self) -> str | None:
        """A warning, since a hook that knows of one model only accepts a swap for segments too."""
        target = self.target if self.per_segment else None
        key = "confirm_url" if target and target.type == "http" else "confirm"
        if target is None or getattr(target, key):
            return None
        return f"nothing checks that the target routes by segment; give it a `{key}` that shows it"

    @property
    def adapts(self) -> bool:
        return self.adapt is not None

    @property
    def policy(self) -> SwapPolicy:
        return SwapPolicy(**self._keys_of(SwapPolicy))

    @property
    def selection(self) -> SelectionPolicy:
        return SelectionPolicy(**self._keys_of(SelectionPolicy))

    def _keys_of(self, policy: type[SwapPolicy | SelectionPolicy]) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(policy)}
