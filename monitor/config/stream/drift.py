"""How a stream's models are run and scored."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from monitor.config.base import Duration, Fraction, Settings
from monitor.domain.signals import Metric


def _device(name: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ValueError("should be cpu, cuda or cuda:N")
    return name


class DriftSettings(Settings):
    metric: Metric = Metric.WASSERSTEIN
    rank_ratio: Annotated[float, Field(gt=0, le=1)] = 1.0
    layers: Annotated[tuple[str, ...], Field(min_length=1)] = ("*",)
    first_layers: Annotated[int, Field(ge=1)] | None = None  # of those that `layers` chooses
    weights: dict[str, Fraction] | Literal["gradient", "relative_gradient"] = {}


class ComputeSettings(Settings):
    device: Annotated[str, AfterValidator(_device)] = "cpu"
    precision: Literal["float32", "bfloat16"] = "float32"
    outputs: bool = True
    max_loaded_models: Annotated[int, Field(ge=1)] = 4
    load_timeout: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(seconds=45)
