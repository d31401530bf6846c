"""Learning a model's baseline from known-good batches."""

from collections.abc import Iterable

from monitor.baseline.baseline import Baseline
from monitor.baseline.calibration import Calibration
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.scoring.groups import measured
from monitor.scoring.scorer import Scorer


def calibrate(scorer: Scorer, batches: Iterable[Batch]) -> Baseline:
    calibration = Calibration(scorer.metric)
    for inputs, measurement in measured(scorer, batches):
        if measurement is None:
            raise BadRecord(Cause.WRONG_TYPE, "calibration needs inputs, not a probe's moments")
        calibration.add(measurement, inputs.labels)
    return calibration.finish()
