"""The product's scorers over a benchmark zoo, with baselines held in memory."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.common.images import Images
from monitor.baseline.baseline import Baseline
from monitor.baseline.calibration import Calibration
from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.models.zoo import Zoo
from monitor.scoring.scorer import Scorers

REFERENCE_SAMPLES = 2_000


class Baselines(dict[str, Baseline]):
    """By model name."""

    def digests(self, model: str, fingerprint: str) -> Mapping[str, str]:
        return {NO_SEGMENT: model} if model in self else {}

    def load(self, digest: str) -> Baseline:
        return self[digest]


def scorers_for(manifest: Path, references: Mapping[str, Images] | None = None) -> Scorers:
    """Load a zoo, and calibrate each model that is given a reference."""
    compute = ComputeSettings(max_loaded_models=32)
    baselines = Baselines()
    scorers = Scorers(Zoo(load_manifest(manifest), DriftSettings(), compute), baselines=baselines)
    for name, reference in (references or {}).items():
        calibration = Calibration(scorers.metric)
        measurement = scorers.get(name).model.measure([Batch(reference.inputs)])
        calibration.add(measurement, reference.labels)
        baselines[name] = calibration.finish()
    return scorers
