"""Learns a baseline from known-good samples, in one pass and in bounded memory."""

import numpy as np

from monitor.domain.errors import UsageError
from monitor.domain.moments import Floats, Integers, Measurement
from monitor.domain.signals import Metric
from monitor.drift.baseline import TABULAR, Baseline, MixFit, Spread
from monitor.drift.features import PooledFeatures, SampleFeatures
from monitor.drift.labelled import LabelSums
from monitor.drift.mixture import ClassSums, Mixture
from monitor.drift.reference import SIGNALS, Reservoir, Rows
from monitor.drift.scenes import find_scenes
from monitor.drift.shift import ShiftTest, covariances, inverse_root
from monitor.drift.signal_shift import SignalTest

FEWEST_SAMPLES = 32


class Calibration:
    """Give it the reference in its own order: that is how runs of similar frames are noticed."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._sums: _Sums | None = None

    def add(self, measurement: Measurement, labels: Integers | None = None) -> None:
        """Labels are ignored for a model that gives no class probabilities."""
        if len(measurement):
            _check(measurement, labels)
            self._sums = self._sums or _Sums(measurement)
            self._sums.add(measurement, labels)

    def finish(self) -> Baseline:
        sums = self._sums
        if sums is None or sums.samples < FEWEST_SAMPLES:
            raise UsageError(
                f"the reference has {sums.samples if sums else 0} samples; calibration needs at "
                f"least {FEWEST_SAMPLES}, and does best with a few thousand"
            )
        rows, mixture = sums.reservoir.rows(), sums.classes.finish()
        moments = rows.count, rows.mean, rows.var
        pooled = PooledFeatures.fit(*moments)
        by_sample = SampleFeatures.fit(pooled, *moments)
        pooled_rows, sample_rows = pooled.of_samples(*moments), by_sample.of(*moments)
        scenes = find_scenes(sample_rows)
        channels = sums.reservoir.channels
        return Baseline(
            metric=self._metric,
            samples=sums.samples,
            frames=scenes.frames,
            channels=channels,
            mixture=mixture,
            mix_fit=_mix_fit(mixture, channels, pooled.scale, pooled_rows, rows, scenes.frames),
            pooled_features=pooled,
            pooled_test=ShiftTest.fit(pooled_rows, rows.classes, scenes),
            sample_features=by_sample,
            sample_test=ShiftTest.fit(sample_rows, rows.classes, scenes),
            signal_tests=_signal_tests(rows, len(mixture.mix), scenes.frames),
            skill=sums.labels.finish(),
            tabular=sums.tabular,
        )


class _Sums:
    def __init__(self, first: Measurement) -> None:
        classes = 1 if first.log_probs is None else first.log_probs.shape[1]
        self.samples = 0
        self.reservoir = Reservoir(first.layout)
        self.classes = ClassSums(first.tally().moments, classes)
        self.labels = LabelSums(classes)
        self.tabular: Spread | None = None

    def add(self, measurement: Measurement, labels: Integers | None) -> None:
        if measurement.log_probs is None:
            classes = np.zeros(len(measurement), np.int64)
        elif labels is None:
            classes = measurement.log_probs.argmax(axis=1)
        else:
            classes = labels.astype(np.int64)
            self.labels.add(measurement.log_probs, classes)
        self.samples += len(measurement)
        self.reservoir.add(measurement, classes)
        self.classes.add(measurement, classes)
        if (features := measurement.values.get(TABULAR)) is not None:
            spread = Spread(len(features), features.mean(axis=0), features.var(axis=0))
            self.tabular = self.tabular + spread if self.tabular else spread


def _check(measurement: Measurement, labels: Integers | None) -> None:
    log_probs = measurement.log_probs
    finite = np.isfinite(measurement.mean).all() and np.isfinite(measurement.var).all()
    if not finite or (log_probs is not None and not np.isfinite(log_probs.max(axis=1)).all()):
        raise UsageError("the model gives NaN or infinity on a reference sample; check its scale")
    if labels is None or log_probs is None:
        return
    if labels.shape != (len(measurement),):
        raise UsageError(f"give one label per sample, not {labels.shape} for {len(measurement)}")
    classes = log_probs.shape[1]
    if (outside := labels[(labels < 0) | (labels >= classes)]).size:
        raise UsageError(
            f"the reference has the label {outside[0]}, but the model's classes are 0 to "
            f"{classes - 1}; fix the labels or leave them out"
        )


def _mix_fit(
    mixture: Mixture, channels: Integers, scale: Floats, features: Floats, rows: Rows, frames: float
) -> MixFit:
    total, between = covariances(features, rows.classes)
    # A class of one sample shows no spread, so the total stands in for part of it.
    known = 1 - len(np.unique(rows.classes)) / len(rows)
    whitening = inverse_root(total - known * between, len(rows) / frames)
    columns = np.concatenate([channels, channels + len(mixture.reference.mean)])
    directions, triangle = np.linalg.qr((mixture.components[:, columns] / scale @ whitening).T)
    return MixFit(whitening @ directions, triangle.T)


def _signal_tests(rows: Rows, classes: int, frames: float) -> dict[str, SignalTest]:
    tests = {}
    for name, values in zip(SIGNALS, rows.signals.T, strict=True):
        known = np.isfinite(values)
        if known.sum() >= FEWEST_SAMPLES:
            tests[name.value] = SignalTest.fit(values[known], rows.classes[known], classes, frames)
    return tests
