"""What a reference's labels say of a classifier: its accuracy and its temperature."""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats, Integers

_LOG_TEMPERATURES = np.linspace(-2.0, 3.0, 16)
_LOWEST_LOG_PROB = -1e4


@dataclass(frozen=True, eq=False)
class Skill:
    accuracy: float
    class_accuracy: Floats  # the overall accuracy, for a class without labels
    temperature: float


class LabelSums:
    """Sums the log loss at a ladder of temperatures, so that no output need be kept."""

    def __init__(self, classes: int) -> None:
        self._seen = np.zeros(classes)
        self._right = np.zeros(classes)
        self._loss = np.zeros(len(_LOG_TEMPERATURES))

    def add(self, log_probs: Floats, labels: Integers) -> None:
        np.add.at(self._seen, labels, 1)
        np.add.at(self._right, labels, log_probs.argmax(axis=1) == labels)
        logits = np.maximum(log_probs - log_probs.max(axis=1, keepdims=True), _LOWEST_LOG_PROB)
        true = logits[np.arange(len(labels)), labels]
        for step, temperature in enumerate(np.exp(_LOG_TEMPERATURES)):
            normaliser = np.log(np.exp(logits / temperature).sum(axis=1))
            self._loss[step] += (normaliser - true / temperature).sum()

    def finish(self) -> Skill | None:
        if not self._seen.any():
            return None
        accuracy = float(self._right.sum() / self._seen.sum())
        by_class = np.where(self._seen > 0, self._right / np.maximum(self._seen, 1), accuracy)
        return Skill(accuracy, by_class, self._temperature())

    def _temperature(self) -> float:
        from scipy.interpolate import CubicSpline

        fine = np.linspace(_LOG_TEMPERATURES[0], _LOG_TEMPERATURES[-1], 1001)
        # The prior keeps a reference without a single mistake from driving the temperature to 0.
        loss = CubicSpline(_LOG_TEMPERATURES, self._loss)(fine) + fine**2
        return float(np.exp(fine[loss.argmin()]))
