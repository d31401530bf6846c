"""From decoded samples to scores: a model, its baselines and its estimator, put together."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.baseline.baseline import TABULAR, Baseline
from monitor.baseline.shift.responses import of_outputs
from monitor.config.manifest import ModelEntry
from monitor.config.stream.records import Feature
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.moments import Floats, Measurement, Tally, Total, totals_of
from monitor.domain.records import NO_SEGMENT, Batch, Probed
from monitor.domain.signals import LABELLED_SAMPLES, Metric, Scores, Signal, Subject, signals_of
from monitor.drift.quality import label_values, quality_signals
from monitor.drift.scores import known, score
from monitor.drift.signatures import signature_of
from monitor.scoring.adoption import sample_values
from monitor.scoring.ports import Baselines, Catalogue, Estimator, Model
from monitor.telemetry.pulse import beat, waiting_for

_TOP = 5
_MEAN_SIGNALS = (*signals_of(Subject.SAMPLES), Signal.MISSING_VALUES, Signal.UNSEEN_CATEGORIES)


class NoBaselines:
    def digests(self, model: str, fingerprint: str) -> Mapping[str, str]:
        return {}

    def load(self, digest: str) -> Baseline:
        raise LookupError(digest)


class Piece(NamedTuple):
    """Some measured samples of one batch."""

    batch: int  # its index among those given
    start: int
    measurement: Measurement


class Adopted(NamedTuple):
    """A probe's record, as if the daemon had measured its samples."""

    tally: Tally
    log_probs: Floats | None


@dataclass(frozen=True)
class Scorers:
    """What a stream needs to score any model of its zoo."""

    zoo: Catalogue
    metric: Metric = Metric.WASSERSTEIN
    baselines: Baselines = field(default_factory=NoBaselines)
    estimator: Callable[[Model], Estimator | None] = lambda _: None
    estimator_key: str = ""  # changes when the estimator's settings do
    feature_names: Sequence[str] = ()
    load_timeout: timedelta = timedelta(0)  # after which the zoo gives up on a candidate
    features: Sequence[Feature] = ()

    def get(self, name: str) -> "Scorer":
        with waiting_for(f"model {name} to load"):
            return Scorer(self.zoo.load(name), self)

    def candidate(self, name: str) -> "Scorer":
        """Like `get`, for a model that the stream can do without, and so waits less long for."""
        with waiting_for(f"model {name} to load", self.load_timeout):
            return Scorer(self.zoo.load_in_time(name), self)


class Scorer:
    def __init__(self, model: Model, kit: Scorers) -> None:
        self.model = model
        self.metric = kit.metric
        settings = f"{model.fingerprint} {kit.metric} {kit.estimator_key}"
        self.fingerprint = hashlib.sha256(settings.encode()).hexdigest()[:32]
        self.features = kit.features
        self._kit = kit
        self.refresh()

    @property
    def entry(self) -> ModelEntry:
        return self.model.entry

    @property
    def class_names(self) -> Sequence[str]:
        return self.entry.classes if isinstance(self.entry.classes, tuple) else ()

    def refresh(self) -> None:
        """Take up baselines stored since this scorer was made."""
        self._digests = self._kit.baselines.digests(self.model.name, self.fingerprint)

    def baseline(self, segment: str = NO_SEGMENT) -> Baseline | None:
        """The segment's own baseline, or else the stream's."""
        digest = self._digest(segment)
        return self._kit.baselines.load(digest) if digest else None

    def tally_fingerprint(self, segment: str) -> str:
        """Tallies may be added together only if this is the same."""
        return f"{self.fingerprint}:{self._digest(segment)}"

    @cached_property
    def estimator(self) -> Estimator | None:
        return self._kit.estimator(self.model)

    def measure(self, batches: Sequence[Batch]) -> Iterator[Measurement]:
        """The samples in order, one plain forward pass at a time."""
        for cuts in self._passes(batches):
            yield self._measure([batches[index][rows] for index, rows in cuts])

    def observe(self, batches: Sequence[Batch]) -> Iterator[Piece]:
        """Like `measure`, with all that a window needs: uncertainty, and quality where labelled."""
        for cuts in self._passes(batches):
            parts = [batches[index][rows] for index, rows in cuts]
            measurement = self._measure(parts)
            if self.estimator:
                measurement = measurement.with_values(self.estimator.estimate(parts, measurement))
            row = 0
            for (index, rows), part in zip(cuts, parts, strict=True):
                mine = measurement[row : row + len(part)]
                yield Piece(index, rows.start, self._with_record_values(mine, part))
                row += len(part)

    def tally(self, measurement: Measurement, segment: str = NO_SEGMENT) -> Tally:
        baseline = self.baseline(segment)
        if TABULAR in measurement.values and not (baseline and baseline.tabular):
            values = {name: rows for name, rows in measurement.values.items() if name != TABULAR}
            measurement = replace(measurement, values=values)
        tally = (baseline.prepare(measurement) if baseline else measurement).tally()
        return self._anchored(tally)

    def adopt(self, probed: Probed, segment: str = NO_SEGMENT) -> Adopted:
        """Take up what a serving process gathered. Raises `BadRecord`."""
        if probed.version != self.model.version:
            whose = f", the model of {segment}," if segment else ""
            raise BadRecord(
                Cause.WRONG_VERSION,
                f"the moments are of model version {probed.version[:12]}, but {self.model.name}"
                f"{whose} is version {self.model.version[:12]}",
            )
        moments, baseline = self.model.adopt(probed.tally.moments), self.baseline(segment)
        scores = probed.scores
        log_probs, values = (None, {}) if scores is None else self.model.read_scores(scores)
        if baseline:
            values = {**values, **sample_values(probed, moments.layout, baseline)}
            if log_probs is not None:
                values |= baseline.response_values(of_outputs(log_probs))
            moments = baseline.anchor(moments)
        tally = Tally(probed.tally.samples, moments, totals_of(values))
        return Adopted(self._anchored(tally), log_probs)

    def assess(self, tally: Tally, segment: str = NO_SEGMENT) -> Scores:
        scores = plain_scores(tally, self.metric)
        if (baseline := self.baseline(segment)) is None:
            return scores
        adjustment = baseline.adjust(tally.moments)
        signals = {**scores.signals, **baseline.assess(tally, adjustment)}
        if baseline.labelled:
            signals[Signal.ESTIMATED_ACCURACY] = None  # it takes extra passes, so it comes later
        shifts = baseline.moved_features(tally)
        features = (
            {} if shifts is None else dict(zip(self._features(len(shifts)), shifts, strict=True))
        )
        layers = adjustment.scores.layers
        return Scores(scores.drift, scores.layers, signals, _largest(layers), _largest(features))

    def signature(self, tally: Tally, segment: str = NO_SEGMENT) -> bytes:
        baseline = self.baseline(segment)
        usual = baseline.anchor(baseline.expected(baseline.mixture.mix)) if baseline else None
        return signature_of(tally.moments, usual)

    def _digest(self, segment: str) -> str:
        return self._digests.get(segment) or self._digests.get(NO_SEGMENT, "")

    def _passes(self, batches: Sequence[Batch]) -> Iterator[list[tuple[int, slice]]]:
        """Cut large batches and join small ones, so that each pass has the model's best size."""
        cuts: list[tuple[int, slice]] = []
        load = 0.0
        for index, batch in enumerate(batches):
            size = self.model.batch_size(batch) if len(batch) else 1
            for start in range(0, len(batch), size):
                rows = slice(start, min(start + size, len(batch)))
                share = (rows.stop - start) / size
                if cuts and load + share > 1.001:
                    yield cuts
                    cuts, load = [], 0.0
                cuts.append((index, rows))
                load += share
        if cuts:
            yield cuts

    def _measure(self, parts: Sequence[Batch]) -> Measurement:
        beat()  # calibration and selection are long, but are made of these passes
        try:
            return self.model.measure(parts)
        except BadRecord:
            for part in parts:
                if part.file:  # a pass holds several files, and the message should name the one
                    with part.named_in_errors():
                        self.model.measure([part])
            raise

    def _with_record_values(self, measurement: Measurement, batch: Batch) -> Measurement:
        values = {}
        if batch.labels is not None and measurement.log_probs is not None:
            with batch.named_in_errors():
                values = label_values(measurement.log_probs, batch.labels, self.model.name)
        inputs = batch.inputs
        if isinstance(inputs, np.ndarray) and inputs.ndim == 2 and inputs.dtype.kind == "f":
            values[TABULAR] = inputs.astype(np.float64)
        return measurement.with_values({**values, **batch.shares})

    def _anchored(self, tally: Tally) -> Tally:
        if not tally.moments.layout.anchored:
            raise ModelError(
                f"model {self.model.name} is scored on layers without running statistics, so it "
                f"needs a baseline: run `drift-monitor calibrate FILE... --model {self.model.name}`"
                ". If its BatchNorm was folded away at export, the unfused network would need none"
            )
        return tally

    def _features(self, count: int) -> Sequence[str]:
        names = self._kit.feature_names
        return names if len(names) == count else [f"feature {index}" for index in range(count)]


def plain_scores(tally: Tally, metric: Metric) -> Scores:
    """What a tally says without a baseline."""
    scores, totals = score(tally.moments, metric), tally.totals
    means = {str(name): float(totals[name].mean) for name in _MEAN_SIGNALS if name in totals}
    signals = {name: known(value) for name, value in (means | label_signals(totals)).items()}
    return Scores(scores.drift, scores.layers, signals, _largest(scores.layers))


def label_signals(totals: Mapping[str, Total]) -> dict[str, float]:
    if Signal.ACCURACY not in totals:
        return {}
    return {**quality_signals(totals), LABELLED_SAMPLES: totals[Signal.ACCURACY].count}


def _largest(values: Mapping[str, float | None]) -> dict[str, float]:
    finite = {name: float(v) for name, v in values.items() if v is not None and math.isfinite(v)}
    return dict(sorted(finite.items(), key=lambda item: -abs(item[1]))[:_TOP])
