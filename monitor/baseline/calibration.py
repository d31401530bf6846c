"""Learns a baseline from known-good samples, in one pass and in bounded memory."""

import numpy as np

from monitor.baseline.baseline import TABULAR, Baseline
from monitor.baseline.labelled import LabelSums
from monitor.baseline.mixture import ClassSums, MixFit
from monitor.baseline.reference import EARLY_CHANNELS, SIGNALS, Reservoir, Rows
from monitor.baseline.shift.features import PooledFeatures, SampleFeatures
from monitor.baseline.shift.means import ShiftTest, View
from monitor.baseline.shift.null import Resampler
from monitor.baseline.shift.profile import Profiler
from monitor.baseline.shift.responses import ResponseTests
from monitor.baseline.shift.scenes import find_scenes
from monitor.baseline.shift.signals import SignalTest
from monitor.baseline.tabular import Spread
from monitor.domain.errors import UsageError
from monitor.domain.moments import Floats, Integers, Measurement
from monitor.domain.signals import CLASS_AMOUNTS, Metric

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
        return _baseline(sums, self._metric)


class _Sums:
    def __init__(self, first: Measurement) -> None:
        classes = 1 if first.log_probs is None else first.log_probs.shape[1]
        self.samples = 0
        self.reservoir = Reservoir(first.layout)
        self.classes = ClassSums(first.tally().moments, classes)
        self.labels = LabelSums(classes)
        self.tabular: Spread | None = None
        self.class_amounts: Spread | None = None
        self._widths: set[int] = set()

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
        amounts = measurement.values.get(CLASS_AMOUNTS)
        if amounts is not None and len(amounts := amounts[np.isfinite(amounts).all(axis=1)]):
            found = Spread.of(amounts)
            self.class_amounts = self.class_amounts + found if self.class_amounts else found
        if (features := measurement.values.get(TABULAR)) is not None:
            self._widths.add(features.shape[1])
        if len(self._widths) > 1:  # these are signals of any length, not features
            self.tabular = None
        elif features is not None:
            spread = Spread.of(features)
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


def _baseline(sums: _Sums, metric: Metric) -> Baseline:
    rows, channels, mixture = sums.reservoir.rows(), sums.reservoir.channels, sums.classes.finish()
    moments = rows.count, rows.mean, rows.var
    pooled = PooledFeatures.fit(*moments)
    by_sample = SampleFeatures.fit(pooled, *moments)
    pooled_rows, sample_rows = pooled.of_samples(*moments), by_sample.of(*moments)
    width = sample_rows.shape[1]
    early = np.flatnonzero(np.arange(width) % len(channels) < EARLY_CHANNELS)
    pooled_views, views = _views(early, width, flat=not by_sample.spatial[0])
    resampler = Resampler(rows.classes, find_scenes(sample_rows, rows.classes))
    profiler, profiles = Profiler.fit(sample_rows, early, resampler.scenes)
    columns = np.concatenate([channels, channels + len(mixture.reference.mean)])
    return Baseline(
        metric=metric,
        samples=sums.samples,
        frames=resampler.scenes.frames,
        channels=channels,
        mixture=mixture,
        mix_fit=MixFit.fit(
            pooled_rows, rows.classes, mixture.components[:, columns] / pooled.scale
        ),
        pooled_features=pooled,
        pooled_tests=_shift_tests(pooled_rows, pooled_views, resampler, bounded=False),
        sample_features=by_sample,
        profiler=profiler,
        profile_tests=_shift_tests(
            profiles, views | profiler.views(width), resampler, bounded=True
        ),
        signal_tests=_signal_tests(rows, len(mixture.mix), resampler),
        skill=sums.labels.finish(),
        tabular=sums.tabular,
        class_amounts=sums.class_amounts,
        response_tests=ResponseTests.fit(rows.responses, resampler)
        if rows.responses.size
        else None,
    )


def _views(early: Integers, width: int, flat: bool) -> tuple[dict[str, View], dict[str, View]]:
    """What is tested of pooled features, and of each sample's. Means come first in both."""
    every, means = np.arange(width), View(early[: len(early) // 2], ridge=0.1)
    # Pooled mean squares are heavy-tailed, and a flat layer's spreads say little. Either would
    # dilute a shift of the means, so there the means are also tested alone.
    pooled = {"fine": View(early, ridge=0.1), "coarse": View(every, ridge=10.0), "means": means}
    by_sample = {"fine": View(early, ridge=0.01), "coarse": View(every, ridge=1.0)}
    return pooled, (by_sample | {"means": means} if flat else by_sample)


def _shift_tests(
    features: Floats, views: dict[str, View], resampler: Resampler, bounded: bool
) -> dict[str, ShiftTest]:
    return {name: ShiftTest.fit(features, view, resampler, bounded) for name, view in views.items()}


def _signal_tests(rows: Rows, class_count: int, resampler: Resampler) -> dict[str, SignalTest]:
    tests = {}
    for name, values in zip(SIGNALS, rows.signals.T, strict=True):
        known = np.flatnonzero(np.isfinite(values))
        if len(known) >= FEWEST_SAMPLES:
            classes, whole = rows.classes[known], len(known) == len(rows)
            own = resampler if whole else Resampler(classes, resampler.scenes.among(known))
            tests[name.value] = SignalTest.fit(values[known], classes, class_count, own)
    return tests
