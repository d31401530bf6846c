"""Learning what known-good inputs are like, in one pass and in bounded time and memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.diagnosis.inputs.tokens import learn_vocabulary
from monitor.diagnosis.norms import PropertyNorm, Traits
from monitor.diagnosis.usual import FEWEST_DIAGNOSED, Form, Usual
from monitor.domain.moments import Integers, Measurement
from monitor.domain.records import Batch
from monitor.scoring.diagnosing.properties import PropertyReader, PropertyRows
from monitor.scoring.groups import GROUP_BYTES, measured
from monitor.scoring.scorer import Scorer

_STRETCH = 64  # samples are passed over in stretches, so that each keeps the one before it
_MOST_STRETCHES = 64


class _Stretch(NamedTuple):
    number: int
    routes: list[list[PropertyRows]]  # each covers all the samples
    classes: Integers


class UsualLearner:
    """Images are learned both as sent and as fed, since a stream may bring either."""

    def __init__(self, scorer: Scorer) -> None:
        self._reader = PropertyReader(scorer)
        self._waiting: list[tuple[Batch, Integers]] = []
        self._kept: list[_Stretch] = []
        self._counts = np.zeros(1)
        self._stretches, self._stride = 0, 1

    def add(self, inputs: Batch, measurement: Measurement) -> None:
        classes = predictions_of(measurement)
        width = 1 if measurement.log_probs is None else measurement.log_probs.shape[1]
        self._counts = self._counts + np.bincount(classes, minlength=width)
        while len(inputs):
            room = _STRETCH - sum(len(each) for each, _ in self._waiting)
            self._waiting.append((inputs[:room], classes[:room]))
            if room <= len(inputs) or sum(each.nbytes for each, _ in self._waiting) > GROUP_BYTES:
                self._close_stretch()
            inputs, classes = inputs[room:], classes[room:]

    def finish(self) -> Usual:
        self._close_stretch()
        groups = defaultdict(list)
        for stretch in self._kept:
            for route in stretch.routes:
                for rows, classes in with_classes(route, stretch.classes):
                    groups[rows.form, rows.names].append((rows, classes))
        total = sum(len(stretch.classes) for stretch in self._kept)
        norms, vocabulary = {}, None
        for (form, names), parts in groups.items():
            values = np.concatenate([rows.values for rows, _ in parts])
            if form is Form.TOKENS:
                vocabulary, values = learn_vocabulary([t for rows, _ in parts for t in rows.texts])
            traits = Traits(names, values, np.concatenate([classes for _, classes in parts]))
            traits = traits[np.flatnonzero(np.isfinite(values).all(axis=1))]
            if len(traits) >= max(FEWEST_DIAGNOSED, total // 2 + 1):
                norms[form.value] = PropertyNorm.fit(traits)
        samples = int(self._counts.sum())
        mix = self._counts / samples if len(self._counts) > 1 else None
        return Usual(samples, norms, mix, self._reader.scale, vocabulary)

    def _close_stretch(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting and self._stretches % self._stride == 0:
            batches = [batch for batch, _ in waiting]
            routes = [self._reader.as_sent(batches), self._reader.as_fed(batches)]
            classes = np.concatenate([classes for _, classes in waiting])
            self._kept.append(_Stretch(self._stretches, routes, classes))
        self._stretches += 1
        if len(self._kept) > _MOST_STRETCHES:
            self._stride *= 2
            self._kept = [each for each in self._kept if each.number % self._stride == 0]


def learn_usual(scorer: Scorer, batches: Iterable[Batch]) -> Usual:
    learner = UsualLearner(scorer)
    for inputs, measurement in measured(scorer, batches):
        if measurement is not None:
            learner.add(inputs, measurement)
    return learner.finish()


def predictions_of(measurement: Measurement) -> Integers:
    """All 0 unless the model is a classifier."""
    if measurement.log_probs is None:
        return np.zeros(len(measurement), np.int64)
    return np.asarray(measurement.log_probs.argmax(axis=1))


def with_classes(
    route: Sequence[PropertyRows], classes: Integers
) -> Iterator[tuple[PropertyRows, Integers]]:
    start = 0
    for rows in route:
        yield rows, classes[start : start + len(rows.values)]
        start += len(rows.values)
