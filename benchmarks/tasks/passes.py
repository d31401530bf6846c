"""The product's scorers over a zoo whose forward passes are each made once, and kept on disk."""

import hashlib
import pickle
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.common.images import CACHE
from benchmarks.common.training import DEVICE
from monitor.baseline.baseline import Baseline
from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.moments import Measurement, Moments
from monitor.domain.records import NO_SEGMENT, Batch, is_text
from monitor.models.zoo import Zoo
from monitor.scoring.ports import Model
from monitor.scoring.scorer import Scorers


class Baselines(dict[str, Baseline]):
    """By model name."""

    def digests(self, model: str, fingerprint: str) -> Mapping[str, str]:
        return {NO_SEGMENT: model} if model in self else {}

    def load(self, digest: str) -> Baseline:
        return self[digest]


class CachedModel:
    def __init__(self, model: Model) -> None:
        self._model = model

    def __getattr__(self, name: str) -> object:
        return getattr(self._model, name)

    def measure(self, batches: Sequence[Batch]) -> Measurement:
        return self._once(lambda: self._model.measure(batches), batches)

    def realign(self, batches: Sequence[Batch], expected: Moments) -> np.ndarray:
        moments = expected.count, expected.mean, expected.var
        return self._once(lambda: self._model.realign(batches, expected), batches, *moments)

    def _once(self, run: Callable[[], object], batches: Sequence[Batch], *further: np.ndarray):
        digest = hashlib.sha1(self._model.fingerprint.encode())
        for array in (*(x for batch in batches for x in batch.arrays), *further):
            digest.update(repr(array.tolist()).encode() if is_text(array) else array.tobytes())
        path = CACHE / "passes" / digest.hexdigest()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_bytes(pickle.dumps(run()))
            path.with_suffix(".part").replace(path)
        return pickle.loads(path.read_bytes())


class CachedZoo(Zoo):
    def load(self, name: str) -> CachedModel:
        return CachedModel(super().load(name))

    load_in_time = load


def scorers_for(manifest: Path, cached: bool = True) -> Scorers:
    """No model is calibrated yet."""
    settings = DriftSettings(), ComputeSettings(device=DEVICE, max_loaded_models=32)
    zoo = (CachedZoo if cached else Zoo)(load_manifest(manifest), *settings)
    return Scorers(zoo, baselines=Baselines())
