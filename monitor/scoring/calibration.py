"""Learning a model's baseline from known-good batches."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from monitor.baseline.baseline import Baseline
from monitor.baseline.calibration import Calibration
from monitor.baseline.rehearsal.fit import FEWEST_WINDOWS, Rehearsal
from monitor.baseline.rehearsal.windows import RehearsalWindows
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.records import Batch
from monitor.scoring.comparing.estimation import judge_itself
from monitor.scoring.comparing.model_pass import Inputs
from monitor.scoring.diagnosing.learning import UsualLearner
from monitor.scoring.groups import measured
from monitor.scoring.scorer import Scorer

ShowProgress = Callable[[RehearsalWindows], Iterable[list[Batch]]]


def calibrate(scorer: Scorer, batches: Iterable[Batch], shown: ShowProgress = iter) -> Baseline:
    """`shown` passes the rehearsal's windows on, and may count them."""
    calibration, windows = Calibration(scorer.metric), RehearsalWindows()
    learner = UsualLearner(scorer)
    for inputs, measurement in measured(scorer, batches):
        if measurement is None:
            raise BadRecord(Cause.WRONG_TYPE, "calibration needs inputs, not a probe's moments")
        calibration.add(measurement, inputs.labels)
        learner.add(inputs, measurement)
        if measurement.log_probs is not None:
            windows.add(inputs)
    baseline = replace(calibration.finish(), usual=learner.finish())
    if (skill := baseline.skill) is None or not windows:
        return baseline
    readings, truths = [], []
    for window in map(Inputs, shown(windows)):
        with suppress(BadRecord, ModelError):  # a shift may make inputs that the model refuses
            if judged := judge_itself(scorer, baseline, window):
                readings.append(judged.readings)
                truths.append(float((judged.predictions == window.labels).mean()))
    if len(readings) < FEWEST_WINDOWS:
        return baseline
    error = math.sqrt(skill.accuracy * (1 - skill.accuracy) / windows.labelled)
    return replace(baseline, skill=replace(skill, rehearsal=Rehearsal.fit(readings, truths, error)))
