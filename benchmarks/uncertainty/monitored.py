"""The trained networks as the daemon runs them: through a manifest, a probe and an estimator."""

from collections.abc import Callable, Mapping

import numpy as np
from pydantic import TypeAdapter

from benchmarks.common.images import Splits
from benchmarks.common.training import PREPROCESS
from benchmarks.uncertainty.networks import MEMBERS, RECIPES, weights_path
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.config.stream.uncertainty import UncertaintySettings
from monitor.domain.moments import Measurement
from monitor.domain.records import Batch
from monitor.models.estimators import open_estimator
from monitor.models.zoo import Zoo

Monitor = Callable[[np.ndarray], Measurement]


def monitors(data: Splits) -> dict[str, Monitor]:
    zoo = open_zoo(
        {
            name: {
                "factory": "benchmarks.uncertainty.networks:build",
                "args": {"name": name},
                "weights": weights_path(data, name),
                "preprocess": PREPROCESS,
            }
            for name in RECIPES
        }
    )
    members = [f"none-{at}" for at in range(MEMBERS)]
    return {
        "MC dropout": monitor(zoo, "dropout", type="mc_dropout"),
        "Ensemble": monitor(zoo, "none-0", type="ensemble", members=members),
        "SNGP": monitor(zoo, "sngp", type="sngp"),
    }


def open_zoo(models: Mapping[str, object]) -> Zoo:
    return Zoo(Manifest.model_validate({"models": models}), DriftSettings(), ComputeSettings())


def monitor(zoo: Zoo, name: str, **uncertainty: object) -> Monitor:
    model = zoo.load(name)
    if not uncertainty:
        return lambda inputs: model.measure([Batch(inputs)])
    settings = TypeAdapter(UncertaintySettings).validate_python(uncertainty)
    estimator = open_estimator(settings, zoo, model)

    def measure(inputs: np.ndarray) -> Measurement:
        measurement = model.measure([Batch(inputs)])
        return measurement.with_values(estimator.estimate([Batch(inputs)], measurement))

    return measure
