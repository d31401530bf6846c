"""What every candidate starts from: the inputs, the parent's view of them, and the time left."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.baseline.baseline import Baseline
from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats, Integers, Moments
from monitor.domain.records import Batch
from monitor.scoring.adapting.ports import Changes, Draft
from monitor.scoring.adapting.samples import folds, labels_of, take
from monitor.selection.soft_labels import probabilities
from monitor.telemetry.pulse import beat

_UNSEEN_CLASSES = 0.01


class OutOfTime(Exception):
    """The budget is spent."""


class TimeLimit:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def set_aside(self, seconds: float) -> None:
        self._deadline -= seconds

    def pulse(self) -> None:
        """Called before each pass. Raises `OutOfTime`."""
        beat()
        if self.left < 0:
            raise OutOfTime


class Attempt(NamedTuple):
    """A candidate for the derived model."""

    method: str
    text: str  # names it in a reason
    changes: Changes
    log_probs: Floats  # of each input, from a fit that did not see that input

    @property
    def predictions(self) -> Integers:
        predictions: Integers = self.log_probs.argmax(axis=1)
        return predictions


@dataclass(frozen=True, eq=False)
class Episode:
    draft: Draft
    baseline: Baseline | None  # the parent's
    batches: Sequence[Batch]
    moments: Moments  # the parent's of the inputs
    log_probs: Floats  # likewise
    budget: TimeLimit
    pass_seconds: float  # what one pass over the inputs took

    def __len__(self) -> int:
        return len(self.log_probs)

    @cached_property
    def predictions(self) -> Integers:
        predictions: Integers = self.log_probs.argmax(axis=1)
        return predictions

    @cached_property
    def parent(self) -> Attempt:
        """The candidate that changes nothing."""
        return Attempt("", "the parent", {}, self.log_probs)

    @cached_property
    def labels(self) -> Integers:
        return labels_of(self.batches)

    @cached_property
    def labelled_rows(self) -> Integers:
        return np.flatnonzero(self.labels >= 0)

    @cached_property
    def fair_rows(self) -> Integers:
        """The labelled rows that may judge. Those that were picked for being hard only teach."""
        picked = [np.zeros(len(b), bool) if b.picked is None else b.picked for b in self.batches]
        return np.flatnonzero((self.labels >= 0) & ~np.concatenate(picked))

    @cached_property
    def prior(self) -> Floats:
        """The usual class mix."""
        classes = self.log_probs.shape[1]
        return usual_mix(self.baseline) if self.baseline else np.full(classes, 1 / classes)

    def calibrated(self, log_probs: Floats) -> Floats:
        """Probabilities that presume the usual mix."""
        if (baseline := self.baseline) is None:
            return probabilities(log_probs)
        offsets = (1 - baseline.evenness) * baseline.class_offsets
        return probabilities(log_probs / baseline.temperature + offsets)

    def expected(self, mix: Floats | None = None, depth: float = 1.0) -> Moments:
        """Of clean data with this mix or the usual one, in the first `depth` of the layers."""
        seen = self.moments
        if self.baseline:
            moments = self.baseline.expected(self.baseline.mixture.mix if mix is None else mix)
        else:
            moments = replace(seen, mean=np.zeros_like(seen.mean), var=np.ones_like(seen.var))
        early = np.arange(len(seen.count)) < max(round(depth * len(seen.count)), 1)
        return replace(moments, count=moments.count * early)

    def classify(self, changes: Changes, batches: Sequence[Batch] | None = None) -> Floats:
        """By default, the inputs. Raises `ModelError`."""
        log_probs = self.draft.classify(changes, self.batches if batches is None else batches)
        if not np.isfinite(log_probs.max(axis=1)).all():
            raise ModelError("it gives NaN once it is adapted")
        return log_probs

    def cross_fitted(
        self, method: str, text: str, fit: Callable[[list[Batch]], Changes], rows: Integers
    ) -> Attempt:
        """Fit to each half of the rows, predict the other inputs with it, and average the fits."""
        first, second = (rows[half] for half in folds(len(rows), 2))
        log_probs, fits = np.empty_like(self.log_probs), []
        for fitted, held in ((first, np.setdiff1d(np.arange(len(self)), first)), (second, first)):
            fits.append(fit(take(self.batches, fitted)))
            log_probs[held] = self.classify(fits[-1], take(self.batches, held))
        one, other = fits
        both = {name: one[name] / 2 + other[name] / 2 for name in one.keys() & other.keys()}
        return Attempt(method, text, {**one, **other, **both}, log_probs)


def usual_mix(baseline: Baseline) -> Floats:
    mix, even = baseline.mixture.mix, max(baseline.evenness, _UNSEEN_CLASSES)
    return (1 - even) * mix + even / len(mix)
