"""The product's scorers over a benchmark zoo, with baselines held in memory."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.common.images import Images
from benchmarks.tasks import passes
from monitor.domain.records import Batch
from monitor.scoring.calibration import calibrate
from monitor.scoring.scorer import Scorers

REFERENCE_SAMPLES = 2_000


def scorers_for(manifest: Path, references: Mapping[str, Images] | None = None) -> Scorers:
    """Load a zoo, and calibrate each model that is given a reference."""
    scorers = passes.scorers_for(manifest, cached=False)
    for name, each in (references or {}).items():
        scorers.baselines[name] = calibrate(scorers.get(name), [Batch(each.inputs, each.labels)])
    return scorers
