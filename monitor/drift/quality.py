"""How good a classifier's probabilities were, once the labels are known.

Each measure is a sum over samples, so labels may arrive in any order and any portions.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Integers, Total
from monitor.domain.signals import Signal

CONFIDENCE_BINS = "_confidence_bins"
"""The total that holds a count, a sum of confidence and a count of hits for each stored bin."""

ECE_BINS = 15
THRESHOLDS = 20
_STORED_BINS = 60  # a multiple of both; part of the stored format


@dataclass(frozen=True)
class ReliabilityBin:
    """The samples whose confidence is at least `lower` and under `upper`, or 1 in the last bin."""

    lower: float
    upper: float
    samples: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class ThresholdPoint:
    """What is left if the model answers only when its confidence is at least `threshold`."""

    threshold: float
    coverage: float
    accuracy: float


def label_values(log_probs: Floats, labels: Integers, model: str = "") -> dict[str, Floats]:
    """Per-sample quality, with NaN where the model's output was not finite.

    NLL is in nats, and the Brier score is averaged over classes.

    >>> values = label_values(np.log([[0.8, 0.2]]), np.array([1]))
    >>> [round(values[name].item(), 2) for name in ("accuracy", "nll", "brier")]
    [0.0, 1.61, 0.64]
    """
    check_labels(labels, len(log_probs), log_probs.shape[1], model)
    rows = np.arange(len(labels))
    unknown = np.isnan(log_probs.sum(axis=1))
    probs = np.exp(np.where(unknown[:, None], 0.0, log_probs))
    hits = (probs.argmax(axis=1) == labels).astype(np.float64)
    bins = _binned(probs.max(axis=1), hits)
    probs[rows, labels] -= 1
    values: dict[str, Floats] = {
        Signal.ACCURACY.value: hits,
        Signal.NLL.value: -log_probs[rows, labels],
        Signal.BRIER.value: (probs**2).mean(axis=1),
        CONFIDENCE_BINS: bins,
    }
    for value in values.values():
        value[unknown] = np.nan
    return values


def check_labels(labels: Integers, samples: int, classes: int, model: str = "") -> None:
    """Raise `BadRecord` unless there is one label a sample, and each is one of the classes."""
    if labels.shape != (samples,):
        fix = f"give one class index for each of {samples} samples"
        raise BadRecord(Cause.BAD_LABELS, f"labels have shape {labels.shape}; {fix}")
    stray = labels[(labels < 0) | (labels >= classes)]
    if len(stray):
        owner = f"model {model}" if model else "the model"
        detail = f"{owner} has {classes} classes, numbered 0 to {classes - 1}"
        raise BadRecord(Cause.BAD_LABELS, f"label {stray[0]} is out of range: {detail}")


def quality_signals(totals: Mapping[str, Total]) -> dict[str, float]:
    """Accuracy, NLL, Brier score and ECE of the labelled samples; empty if there were none."""
    names = (Signal.ACCURACY.value, Signal.NLL.value, Signal.BRIER.value)
    signals = {name: float(totals[name].mean) for name in names if name in totals}
    if CONFIDENCE_BINS in totals:
        count, confidence, hits = _merged(totals, ECE_BINS)
        signals[Signal.ECE.value] = float(np.abs(hits - confidence).sum() / count.sum())
    return signals


def reliability(totals: Mapping[str, Total]) -> list[ReliabilityBin]:
    """The bins of a reliability diagram, without the empty ones."""
    bins = enumerate(_merged(totals, ECE_BINS).T.tolist())
    return [
        ReliabilityBin(at / ECE_BINS, (at + 1) / ECE_BINS, round(n), confidence / n, hits / n)
        for at, (n, confidence, hits) in bins
        if n
    ]


def accuracy_by_threshold(totals: Mapping[str, Total]) -> list[ThresholdPoint]:
    """Accuracy against a confidence threshold, for as long as any sample reaches it."""
    count, _, hits = np.cumsum(_merged(totals, THRESHOLDS)[:, ::-1], axis=1)[:, ::-1].tolist()
    return [
        ThresholdPoint(at / THRESHOLDS, count[at] / count[0], hits[at] / count[at])
        for at in range(THRESHOLDS)
        if count[at]
    ]


def _binned(confidence: Floats, hits: Floats) -> Floats:
    at = np.minimum((confidence * _STORED_BINS).astype(np.int64), _STORED_BINS - 1)
    bins = np.zeros((len(hits), 3, _STORED_BINS))
    bins[np.arange(len(hits)), :, at] = np.stack([np.ones_like(hits), confidence, hits], axis=1)
    return bins.reshape(len(hits), 3 * _STORED_BINS)


def _merged(totals: Mapping[str, Total], bins: int) -> Floats:
    if CONFIDENCE_BINS not in totals:
        return np.zeros((3, bins))
    merged: Floats = totals[CONFIDENCE_BINS].sum.reshape(3, bins, -1).sum(axis=2)
    return merged


def chance_warnings(accuracy: float, classes: int, samples: int) -> list[str]:
    """A warning if guessing could be as accurate, which most often means that the labels are wrong.

    >>> [len(chance_warnings(accuracy, 2, 400)) for accuracy in (0.1, 0.55, 0.7)]
    [1, 1, 0]
    """
    chance = 1 / classes
    noise = 3 * (chance * (1 - chance) / samples) ** 0.5
    if accuracy > chance + min(max(noise, chance / 5), (1 - chance) / 2):
        return []
    return [
        f"an accuracy of {accuracy:.0%} is no better than chance with {classes:,} classes. Check "
        "the labels and the order of `classes`; if the folders are cameras or sites, calibrate "
        "with --subfolders segments"
    ]
