"""What a reference's labels say of a classifier: its accuracy, and how to correct its outputs."""

from dataclasses import dataclass

import numpy as np

from monitor.baseline.rehearsal.fit import Rehearsal
from monitor.domain.moments import Floats, Integers

_MOST_VALUES = 2**21
_MOST_ROWS = 2**14
_LOWEST_LOG_PROB = -1e4
_LOG_TEMPERATURES = (-3.0, 4.0)


@dataclass(frozen=True, eq=False)
class Skill:
    """`softmax(log_probs / temperature + class_offsets)` is calibrated on the reference."""

    accuracy: float
    class_accuracy: Floats  # the overall accuracy, for a class without labels
    temperature: float
    class_offsets: Floats
    confidence: float  # the mean calibrated probability of the model's own prediction
    # As many predictions exceed it as are right. It ignores the offsets, which presume one mix.
    threshold: float | None = None
    rehearsal: Rehearsal | None = None

    def confident(self, log_probs: Floats) -> Floats:
        """Each class's predictions over the threshold (Garg et al., arXiv 2201.04234)."""
        own = _own_probability(log_probs, self.temperature)
        is_over = own >= (self.threshold or 0.0)
        return np.bincount(log_probs.argmax(axis=1), is_over, log_probs.shape[1]).astype(np.float64)


class LabelSums:
    """Counts every labelled sample, and keeps the outputs of a seeded, bounded sample of them."""

    def __init__(self, classes: int) -> None:
        self._seen = np.zeros(classes)
        self._right = np.zeros(classes)
        self._most = min(max(_MOST_VALUES // classes, 256), _MOST_ROWS)
        self._rng = np.random.default_rng(0)
        self._kept: list[tuple[float, int, Floats]] = []

    def add(self, log_probs: Floats, labels: Integers) -> None:
        np.add.at(self._seen, labels, 1)
        np.add.at(self._right, labels, log_probs.argmax(axis=1) == labels)
        rows = (np.maximum(row, _LOWEST_LOG_PROB) for row in log_probs)
        self._kept += zip(self._rng.random(len(labels)), labels, rows, strict=True)
        if len(self._kept) > 2 * self._most:
            self._thin()

    def finish(self) -> Skill | None:
        if not self._kept:
            return None
        self._thin()
        _, labels, log_probs = map(np.array, zip(*self._kept, strict=True))
        offsets = np.zeros(len(self._seen))
        for _ in range(2):
            temperature = _temperature(log_probs, labels, offsets)
            offsets = _offsets(log_probs / temperature, labels)
        own = _own_probability(log_probs, temperature, offsets)
        accuracy = float(self._right.sum() / self._seen.sum())
        by_class = np.where(self._seen > 0, self._right / np.maximum(self._seen, 1), accuracy)
        threshold = float(np.quantile(_own_probability(log_probs, temperature), 1 - accuracy))
        return Skill(accuracy, by_class, temperature, offsets, float(own.mean()), threshold)

    def _thin(self) -> None:
        self._kept = sorted(self._kept, key=lambda kept: kept[0])[: self._most]


def _own_probability(log_probs: Floats, temperature: float, offsets: Floats | float = 0) -> Floats:
    calibrated = _normalised(log_probs / temperature + offsets)
    return np.asarray(np.exp(calibrated[np.arange(len(log_probs)), log_probs.argmax(axis=1)]))


def _temperature(log_probs: Floats, labels: Integers, offsets: Floats) -> float:
    from scipy.optimize import minimize_scalar

    def loss(log_temperature: float) -> float:
        scaled = _normalised(log_probs / np.exp(log_temperature) + offsets)
        # The prior keeps a reference without a single mistake from driving the temperature to 0.
        return float(log_temperature**2 - scaled[np.arange(len(labels)), labels].sum())

    best = minimize_scalar(loss, bounds=_LOG_TEMPERATURES, options={"xatol": 1e-3})
    return float(np.exp(best.x))


def _offsets(logits: Floats, labels: Integers) -> Floats:
    """Make the probabilities add up to the label counts, under a unit Gaussian prior."""
    probs = np.exp(_normalised(logits))
    counts = np.bincount(labels, minlength=probs.shape[1])
    offsets = np.zeros(len(counts))
    for _ in range(50):
        factors = np.exp(offsets)
        mass = factors * (1 / (probs @ factors) @ probs)
        offsets += (counts - mass - offsets) / (np.maximum(mass, counts) + 1)
    return offsets


def _normalised(logits: Floats) -> Floats:
    logits = logits - logits.max(axis=1, keepdims=True)
    normalised: Floats = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return normalised
