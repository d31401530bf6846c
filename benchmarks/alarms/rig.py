"""The product's own models and scorer, with measurements cached so that windows are cheap."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.common import zoo
from benchmarks.common.images import Images, Splits
from monitor.baseline.baseline import Baseline
from monitor.baseline.calibration import Calibration
from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.moments import Measurement
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.domain.signals import Metric, Scores
from monitor.drift.packing import layout_from_json, layout_to_json
from monitor.models.zoo import Zoo
from monitor.scoring.scorer import Scorer, Scorers

REFERENCE = 4_000


@dataclass(frozen=True)
class _OneBaseline:
    baseline: Baseline

    def digests(self, model: str, fingerprint: str) -> Mapping[str, str]:
        return {NO_SEGMENT: "only"}

    def load(self, digest: str) -> Baseline:
        return self.baseline


@dataclass(frozen=True)
class Rig:
    name: str
    scorers: Scorers
    scorer: Scorer
    cache: Path

    @classmethod
    def open(cls, manifest: Path, name: str, cache: Path, rank_ratio: float = 1.0) -> "Rig":
        settings = DriftSettings(rank_ratio=rank_ratio)
        scorers = Scorers(Zoo(load_manifest(manifest), settings, ComputeSettings()))
        return cls(name, scorers, scorers.get(name), cache / "alarms")

    @classmethod
    def small(cls, data: Splits, name: str, rank_ratio: float = 1.0) -> "Rig":
        return cls.open(zoo.manifest(data, [name], "alarms.yaml"), name, data.cache, rank_ratio)

    def measure(self, inputs: np.ndarray) -> Measurement:
        return joined(list(self.scorer.measure([Batch(inputs)])))

    def cached(self, inputs: np.ndarray) -> Measurement:
        key = hashlib.sha256(self.scorer.fingerprint.encode() + inputs.tobytes()).hexdigest()
        path = self.cache / f"{self.name}-{key[:16]}.npz"
        if not path.exists():
            _save(self.measure(inputs), path)
        return _load(path)

    def calibrated(self, reference: Measurement, labels: np.ndarray | None) -> "Rig":
        calibration = Calibration(Metric.WASSERSTEIN)
        calibration.add(reference, labels)
        baseline = Baseline.from_bytes(calibration.finish().to_bytes())
        scorers = replace(self.scorers, baselines=_OneBaseline(baseline))
        return replace(self, scorers=scorers, scorer=scorers.get(self.name))

    def score(self, window: Measurement) -> Scores:
        return self.scorer.assess(self.scorer.tally(window))

    def p_value(self, window: Measurement, moments_only: bool = False) -> float:
        """With `moments_only`, as for a window whose probe sent pooled moments alone."""
        tally = window.tally() if moments_only else self.scorer.tally(window)
        return self.scorer.baseline().assess(tally)["p_value"]


def unseen(data: Splits) -> Images:
    """Every image that no model was trained on."""
    parts = (data.reference, data.test)
    return Images(*(np.concatenate([vars(each)[key] for each in parts]) for key in vars(data.test)))


def split(size: int, seed: int, reference: int = REFERENCE) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a reference, and all the others for testing."""
    rows = np.random.default_rng(seed).permutation(size)
    return rows[:reference], rows[reference:]


def draw(
    rows: np.ndarray,
    labels: np.ndarray,
    size: int,
    mix: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Distinct rows for one window, under a class mix if one is given."""
    if mix is None:
        return rng.choice(rows, size, replace=False)
    counts, classes = rng.multinomial(size, mix), labels[rows]
    pools = [rows[classes == label] for label in range(len(mix))]
    return np.concatenate(
        [rng.choice(pool, count, replace=False) for pool, count in zip(pools, counts, strict=True)]
    )


def skewed(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.dirichlet(np.full(labels.max() + 1, 0.2))


def joined(parts: Sequence[Measurement]) -> Measurement:
    def column(name: str) -> np.ndarray | None:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)

    values = {name: np.concatenate([p.values[name] for p in parts]) for name in parts[0].values}
    return Measurement(parts[0].layout, *map(column, ("count", "mean", "var", "log_probs")), values)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def _save(measurement: Measurement, path: Path) -> None:
    arrays = {key: value for key, value in vars(measurement).items() if type(value) is np.ndarray}
    arrays |= {f"value:{name}": value for name, value in measurement.values.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, layout=np.frombuffer(layout_to_json(measurement.layout), np.uint8), **arrays)


def _load(path: Path) -> Measurement:
    with np.load(path) as file:
        arrays = dict(file)
    layout = layout_from_json(arrays.pop("layout").tobytes())
    names = [key for key in arrays if key.startswith("value:")]
    values = {name.removeprefix("value:"): arrays.pop(name) for name in names}
    return Measurement(layout, **arrays, values=values)
