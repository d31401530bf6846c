"""Published label-free estimates of accuracy, written from their descriptions.

All but CBPE, which calibrates for itself, get the temperature that the product fitted.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.isotonic import IsotonicRegression

NAMES = ("ATC", "DoC", "COT", "CBPE")
_FEWEST_PER_CLASS = 10


class Peers:
    def __init__(self, log_probs: np.ndarray, labels: np.ndarray, temperature: float) -> None:
        self._temperature = temperature
        right, probs = log_probs.argmax(axis=1) == labels, np.exp(log_probs)
        confidence = self._scaled(log_probs).max(axis=1)
        self._threshold = np.quantile(confidence, 1 - right.mean())
        self._gap = right.mean() - confidence.mean()
        counts = np.bincount(labels, minlength=probs.shape[1])
        # A reference with fewer samples than classes shows no mix, and no class's own curve.
        self._sparse = counts.min() < _FEWEST_PER_CLASS and len(labels) < len(counts)
        self._mix = np.full(len(counts), 1 / len(counts)) if self._sparse else counts / len(labels)
        if self._sparse:
            self._curves = [_isotonic(probs.max(axis=1), right)]
        else:
            self._curves = [_isotonic(each, labels == k) for k, each in enumerate(probs.T)]

    def estimates(self, log_probs: np.ndarray) -> dict[str, float]:
        probs = self._scaled(log_probs)
        return {
            "ATC": (probs.max(axis=1) > self._threshold).mean(),  # Garg et al., 2022
            "DoC": probs.max(axis=1).mean() + self._gap,  # Guillory et al., 2021
            "COT": self._transported(probs),  # Lu et al., 2023
            "CBPE": self._calibrated(np.exp(log_probs)),  # NannyML
        }

    def _scaled(self, log_probs: np.ndarray) -> np.ndarray:
        return softmax(log_probs / self._temperature, axis=1)

    def _transported(self, probs: np.ndarray) -> float:
        """Each sample takes one of the labels that the reference's mix has room for."""
        room = max(len(probs), len(self._mix))
        labels = np.searchsorted(np.cumsum(self._mix), (np.arange(room) + 0.5) / room)
        rows, places = linear_sum_assignment(probs[:, labels], maximize=True)
        return probs[rows, labels[places]].mean()

    def _calibrated(self, probs: np.ndarray) -> float:
        if self._sparse:
            return self._curves[0].predict(probs.max(axis=1)).mean()
        each = np.array([curve.predict(p) for curve, p in zip(self._curves, probs.T, strict=True)])
        own = each[probs.argmax(axis=1), np.arange(len(probs))]
        return (own / np.maximum(each.sum(axis=0), 1e-12)).mean()


def _isotonic(scores: np.ndarray, truth: np.ndarray) -> IsotonicRegression:
    return IsotonicRegression(out_of_bounds="clip").fit(scores, truth)
