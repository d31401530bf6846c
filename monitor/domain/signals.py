"""The numbers that rules watch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Metric(StrEnum):
    WASSERSTEIN = "wasserstein"
    COSINE = "cosine"


class Signal(StrEnum):
    # Of every window.
    DRIFT = "drift"
    # Of a window whose model has a baseline.
    ADJUSTED_DRIFT = "adjusted_drift"
    P_VALUE = "p_value"
    CLASS_MIX_CHANGE = "class_mix_change"
    ESTIMATED_ACCURACY = "estimated_accuracy"
    # Of the model's outputs.
    CONFIDENCE = "confidence"
    ENTROPY = "entropy"
    EPISTEMIC = "epistemic"
    ALEATORIC = "aleatoric"
    DISAGREEMENT = "disagreement"
    # Of a window whose labels have arrived.
    ACCURACY = "accuracy"
    NLL = "nll"
    BRIER = "brier"
    ECE = "ece"
    # Of the stream as a whole.
    NO_DATA = "no_data"
    CONSUMER_LAG = "consumer_lag"
    REJECTION_RATE = "rejection_rate"


LABELLED_SAMPLES = "labelled_samples"
"""Stands beside the signals that come from labels: how many there were."""

BASELINE_SIGNALS = frozenset(
    {Signal.ADJUSTED_DRIFT, Signal.P_VALUE, Signal.CLASS_MIX_CHANGE, Signal.ESTIMATED_ACCURACY}
)
LABEL_SIGNALS = frozenset({Signal.ACCURACY, Signal.NLL, Signal.BRIER, Signal.ECE})
HEALTH_SIGNALS = frozenset({Signal.NO_DATA, Signal.CONSUMER_LAG, Signal.REJECTION_RATE})


@dataclass(frozen=True)
class Scores:
    """What is known of one window. Every number is finite; an unknown one is None or absent."""

    drift: float | None
    layers: Mapping[str, float | None]  # unweighted, in the model's order
    signals: Mapping[str, float | None] = field(default_factory=dict)  # all but `drift`
    moved_layers: Mapping[str, float] = field(default_factory=dict)  # the few that moved most
    moved_features: Mapping[str, float] = field(default_factory=dict)  # in standard deviations

    def value(self, signal: Signal, layer: str | None = None) -> float | None:
        if layer is not None:
            return self.layers.get(layer)
        return self.drift if signal is Signal.DRIFT else self.signals.get(signal)
