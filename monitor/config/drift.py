"""How a stream's models are run and scored."""

from typing import Annotated, Literal

from pydantic import Field

from monitor.config.base import Fraction, Settings
from monitor.domain.signals import Metric


class DriftSettings(Settings):
    metric: Metric = Metric.WASSERSTEIN
    rank_ratio: Annotated[float, Field(gt=0, le=1)] = 1.0
    layers: tuple[str, ...] = ("*",)
    weights: dict[str, Fraction] | Literal["gradient", "relative_gradient"] = {}


class ComputeSettings(Settings):
    device: str = "cpu"
    precision: Literal["float32", "bfloat16"] = "float32"
    outputs: bool = True
    max_loaded_models: Annotated[int, Field(ge=1)] = 4
