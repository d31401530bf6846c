"""The quality of a classifier's probabilities on labelled samples, with and without temperature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from monitor.domain.errors import BadRecord, Cause, ModelError, UsageError
from monitor.domain.moments import Floats, Integers, Total, add_totals, totals_of
from monitor.domain.records import Batch
from monitor.drift.quality import (
    ReliabilityBin,
    ThresholdPoint,
    accuracy_by_threshold,
    label_values,
    quality_signals,
    reliability,
)
from monitor.scoring.scorer import Scorer


@dataclass(frozen=True)
class Quality:
    """The figures at one temperature. At 1, the probabilities are the model's own."""

    temperature: float
    samples: int
    accuracy: float
    nll: float
    brier: float
    ece: float
    reliability: Sequence[ReliabilityBin]
    thresholds: Sequence[ThresholdPoint]


class Evaluation:
    """Keeps sums only, so it takes any number of samples."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        baseline = scorer.baseline()
        temperatures = (1.0, baseline.temperature if baseline else 1.0)
        self._totals: dict[float, dict[str, Total]] = {each: {} for each in temperatures}
        self.skipped = 0  # samples whose output was not finite
        self.classes = 0

    def add(self, batch: Batch) -> None:
        """Raises `BadRecord`, or `ModelError` if the model is not a classifier."""
        with batch.named_in_errors():
            labels = _labels_of(batch)
        for measurement in self._scorer.measure([batch]):
            if measurement.log_probs is None:
                raise ModelError(
                    f"model {self._scorer.model.name} gives no class probabilities to evaluate; if"
                    " it is a classifier, check its `outputs`, its `adapter` and compute.outputs"
                )
            mine, labels = np.split(labels, [len(measurement)])
            with batch.named_in_errors():
                self._count(measurement.log_probs, mine)

    def finish(self) -> list[Quality]:
        """The model as it is, then at its baseline's temperature if one was fitted."""
        if self.skipped and not self._totals[1.0]:
            raise ModelError(f"model {self._scorer.model.name} gave no finite output to evaluate")
        if not self._totals[1.0]:
            raise UsageError("there are no samples to evaluate")
        return [
            Quality(
                temperature,
                samples=totals["accuracy"].count,
                reliability=reliability(totals),
                thresholds=accuracy_by_threshold(totals),
                **quality_signals(totals),
            )
            for temperature, totals in self._totals.items()
        ]

    def _count(self, log_probs: Floats, labels: Integers) -> None:
        self.classes = log_probs.shape[1]
        known = ~np.isnan(log_probs.sum(axis=1))
        self.skipped += int((~known).sum())
        if not known.any():
            return
        for temperature, totals in self._totals.items():
            scaled = log_softmax(log_probs[known] / temperature, axis=1)
            values = label_values(scaled, labels[known], self._scorer.model.name)
            self._totals[temperature] = add_totals(totals, totals_of(values))


def _labels_of(batch: Batch) -> Integers:
    if batch.labels is None:
        fix = (
            "save `labels` beside `inputs` in an .npz file, name a table's column of them in "
            "records.labels, or use a folder for each class, or a CSV with columns file and label"
        )
        raise BadRecord(Cause.BAD_LABELS, f"there are no labels to evaluate against; {fix}")
    return batch.labels
