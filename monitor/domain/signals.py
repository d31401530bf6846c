"""The numbers that rules watch, and the one table of what is known about each.

To add a signal, give it a member of `Signal` and a row of `SIGNALS`, and compute it under its name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto


class Metric(StrEnum):
    WASSERSTEIN = "wasserstein"
    COSINE = "cosine"


class Signal(StrEnum):
    DRIFT = "drift"
    ADJUSTED_DRIFT = "adjusted_drift"
    P_VALUE = "p_value"
    CLASS_MIX_CHANGE = "class_mix_change"
    ESTIMATED_ACCURACY = "estimated_accuracy"
    CONFIDENCE = "confidence"
    ENTROPY = "entropy"
    EPISTEMIC = "epistemic"
    ALEATORIC = "aleatoric"
    DISAGREEMENT = "disagreement"
    ACCURACY = "accuracy"
    NLL = "nll"
    BRIER = "brier"
    ECE = "ece"
    OBJECTS = "objects"
    OBJECT_SCORE = "object_score"
    MISSING_VALUES = "missing_values"
    UNSEEN_CATEGORIES = "unseen_categories"
    NO_DATA = "no_data"
    CONSUMER_LAG = "consumer_lag"
    REJECTION_RATE = "rejection_rate"


class Subject(StrEnum):
    """What a signal describes, which decides when it is read and whether it has a p-value."""

    INPUTS = auto()  # how far a window's moments have moved; these share one p-value
    SAMPLES = auto()  # the mean of a value of each sample; each has a p-value of its own
    WINDOW = auto()  # anything else about a window
    STREAM = auto()  # the stream as a whole, read by the clock


class Need(StrEnum):
    """What must be there for a signal to have a value."""

    BASELINE = auto()
    LABELS = auto()
    OUTPUTS = auto()  # `compute.outputs`, and a model that gives classes
    ESTIMATE = auto()  # `estimate.enabled`
    ESTIMATOR = auto()  # `uncertainty`
    VARIANCE = auto()  # an estimator, or outputs that hold a variance
    FILL = auto()  # a feature with a `fill`
    CATEGORIES = auto()  # a feature with `categories`


class Direction(StrEnum):
    HIGHER = auto()
    LOWER = auto()


class Scale(StrEnum):
    """The range and unit of a signal. None is below 0."""

    FRACTION = auto()  # up to 1
    NUMBER = auto()
    SECONDS = auto()

    @property
    def range(self) -> tuple[float, float | None]:
        return 0, 1 if self is Scale.FRACTION else None


class Family(StrEnum):
    """Signals that are read side by side, and so share a chart."""

    DRIFT = auto()
    ACCURACY = auto()
    UNCERTAINTY = auto()


@dataclass(frozen=True)
class SignalSpec:
    label: str
    subject: Subject
    worse: Direction
    scale: Scale
    needs: tuple[Need, ...] = ()
    family: Family | None = None

    @property
    def has_p_value(self) -> bool:
        return self.subject in (Subject.INPUTS, Subject.SAMPLES)


SIGNALS: Mapping[Signal, SignalSpec] = {
    Signal.DRIFT: SignalSpec(
        "Drift", Subject.INPUTS, Direction.HIGHER, Scale.NUMBER, (), Family.DRIFT
    ),
    Signal.ADJUSTED_DRIFT: SignalSpec(
        "Adjusted drift",
        Subject.INPUTS,
        Direction.HIGHER,
        Scale.NUMBER,
        (Need.BASELINE,),
        Family.DRIFT,
    ),
    Signal.P_VALUE: SignalSpec(
        "p-value", Subject.INPUTS, Direction.LOWER, Scale.FRACTION, (Need.BASELINE,)
    ),
    # Outputs are needed only to calibrate: the class mix of a window is fitted to its moments.
    Signal.CLASS_MIX_CHANGE: SignalSpec(
        "Change of class mix", Subject.WINDOW, Direction.HIGHER, Scale.FRACTION, (Need.BASELINE,)
    ),
    Signal.ESTIMATED_ACCURACY: SignalSpec(
        "Estimated accuracy",
        Subject.WINDOW,
        Direction.LOWER,
        Scale.FRACTION,
        (Need.BASELINE, Need.OUTPUTS, Need.ESTIMATE),
        Family.ACCURACY,
    ),
    Signal.CONFIDENCE: SignalSpec(
        "Confidence", Subject.SAMPLES, Direction.LOWER, Scale.FRACTION, (Need.OUTPUTS,)
    ),
    Signal.ENTROPY: SignalSpec(
        "Entropy",
        Subject.SAMPLES,
        Direction.HIGHER,
        Scale.NUMBER,
        (Need.OUTPUTS,),
        Family.UNCERTAINTY,
    ),
    Signal.EPISTEMIC: SignalSpec(
        "Epistemic",
        Subject.SAMPLES,
        Direction.HIGHER,
        Scale.NUMBER,
        (Need.ESTIMATOR,),
        Family.UNCERTAINTY,
    ),
    Signal.ALEATORIC: SignalSpec(
        "Aleatoric",
        Subject.SAMPLES,
        Direction.HIGHER,
        Scale.NUMBER,
        (Need.VARIANCE,),
        Family.UNCERTAINTY,
    ),
    Signal.DISAGREEMENT: SignalSpec(
        "Disagreement",
        Subject.SAMPLES,
        Direction.HIGHER,
        Scale.NUMBER,
        (Need.ESTIMATOR,),
        Family.UNCERTAINTY,
    ),
    Signal.ACCURACY: SignalSpec(
        "Accuracy",
        Subject.WINDOW,
        Direction.LOWER,
        Scale.FRACTION,
        (Need.LABELS, Need.OUTPUTS),
        Family.ACCURACY,
    ),
    Signal.NLL: SignalSpec(
        "Negative log-likelihood",
        Subject.WINDOW,
        Direction.HIGHER,
        Scale.NUMBER,
        (Need.LABELS, Need.OUTPUTS),
    ),
    Signal.BRIER: SignalSpec(
        "Brier score", Subject.WINDOW, Direction.HIGHER, Scale.FRACTION, (Need.LABELS, Need.OUTPUTS)
    ),
    Signal.ECE: SignalSpec(
        "Calibration error",
        Subject.WINDOW,
        Direction.HIGHER,
        Scale.FRACTION,
        (Need.LABELS, Need.OUTPUTS),
    ),
    Signal.OBJECTS: SignalSpec(
        "Objects a frame", Subject.SAMPLES, Direction.LOWER, Scale.NUMBER, (Need.OUTPUTS,)
    ),
    Signal.OBJECT_SCORE: SignalSpec(
        "Score of objects", Subject.SAMPLES, Direction.LOWER, Scale.FRACTION, (Need.OUTPUTS,)
    ),
    Signal.MISSING_VALUES: SignalSpec(
        "Missing values", Subject.WINDOW, Direction.HIGHER, Scale.FRACTION, (Need.FILL,)
    ),
    Signal.UNSEEN_CATEGORIES: SignalSpec(
        "Unseen categories", Subject.WINDOW, Direction.HIGHER, Scale.FRACTION, (Need.CATEGORIES,)
    ),
    Signal.NO_DATA: SignalSpec(
        "Time without records", Subject.STREAM, Direction.HIGHER, Scale.SECONDS
    ),
    Signal.CONSUMER_LAG: SignalSpec("Lag", Subject.STREAM, Direction.HIGHER, Scale.NUMBER),
    Signal.REJECTION_RATE: SignalSpec(
        "Rejection rate", Subject.STREAM, Direction.HIGHER, Scale.FRACTION
    ),
}

CLASS_AMOUNTS = "_class_amounts"
"""The per-sample value that holds how much of each class a detector or a segmenter found."""

POOLED_SAMPLES = "pooled_samples"
"""Stands beside an estimate that pools several windows: how many samples it read."""

LABELLED_SAMPLES = "labelled_samples"
"""Stands beside the signals that come from labels: how many there were."""


FURTHER_SIGNALS = (
    "effect_size",
    *(f"{name}_p_value" for name, spec in SIGNALS.items() if spec.subject is Subject.SAMPLES),
    *("estimated_accuracy_low", "estimated_accuracy_high", "estimate_error"),
    *("combined_accuracy", "combined_accuracy_low", "combined_accuracy_high"),
    *(LABELLED_SAMPLES, POOLED_SAMPLES),
)
"""The other numbers that a window may hold beside its signals."""


def signals_of(*subjects: Subject) -> tuple[Signal, ...]:
    return tuple(signal for signal, spec in SIGNALS.items() if spec.subject in subjects)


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
