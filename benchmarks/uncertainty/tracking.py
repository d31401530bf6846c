"""How well each signal of a window follows the loss of accuracy, and notices unseen classes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from benchmarks.common.images import Images
from benchmarks.uncertainty.methods import separation
from benchmarks.uncertainty.monitored import Monitor
from benchmarks.uncertainty.report import print_table, save
from monitor.domain.moments import Measurement
from monitor.domain.signals import Metric
from monitor.drift.quality import label_values, quality_signals
from monitor.drift.scores import score

WINDOW = 256
TRIALS = 200
UNSEEN_IN_WINDOW = 64
SKEW = 0.2
LABEL_FREE = ("drift", "confidence", "entropy", "epistemic", "aleatoric", "disagreement")
LABELLED = ("nll", "brier", "ece")


def track_accuracy(monitors: Mapping[str, Monitor], windows: Sequence[Images]) -> None:
    """Spearman correlation with the error rate, over corrupted windows."""
    names = LABEL_FREE + LABELLED
    rows: dict[str, dict[str, str]] = {name: {} for name in names}
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    axes = dict(zip(names, figure.subplots(3, 3, sharey=True).flat, strict=True))
    for method, monitor in monitors.items():
        found = [_labelled_signals(monitor(window.inputs), window) for window in windows]
        accuracy = np.array([each["accuracy"] for each in found])
        for name in names:
            values = [each[name] for each in found]
            rows[name][method] = f"{spearmanr(values, 1 - accuracy).statistic:+.2f}"
            axes[name].scatter(values, accuracy, s=10, label=method)
            axes[name].set_xlabel(name)
    axes["drift"].set_xscale("log")
    axes["drift"].legend()
    figure.supylabel("accuracy of the window")
    print_table("Correlation with error", rows)
    save(figure, "tracking")


def notice_unseen(
    monitors: Mapping[str, Monitor], seen: Images, unseen: Mapping[str, Images]
) -> None:
    """AUROC of windows with a share of unseen classes, as the seen ones' mix is even or skewed."""
    rows: dict[str, dict[str, str]] = {name: {} for name in LABEL_FREE}
    for source, images in unseen.items():
        for method, monitor in monitors.items():
            both = monitor(np.concatenate([seen.inputs, images.inputs]))
            even, skewed = (_window_aurocs(both, seen.labels, skew) for skew in (None, SKEW))
            for name in LABEL_FREE:
                rows[name][f"{method}, {source}"] = f"{even[name]:.2f} / {skewed[name]:.2f}"
    print_table("AUROC of windows, even / skewed", rows)


def _window_aurocs(both: Measurement, labels: np.ndarray, skew: float | None) -> dict[str, float]:
    """`both` holds the seen samples, which have `labels`, and then the unseen."""
    rng = np.random.default_rng(0)
    seen_rows, unseen_rows = Images(np.arange(len(labels)), labels), range(len(labels), len(both))

    def window(strangers: int) -> dict[str, float]:
        old = seen_rows.draw(WINDOW - strangers, rng, skew).inputs
        new = rng.choice(unseen_rows, strangers, replace=False)
        signals = _signals(both[np.concatenate([old, new])])
        return signals | {"confidence": -signals["confidence"]}

    sides = [[window(strangers) for _ in range(TRIALS)] for strangers in (0, UNSEEN_IN_WINDOW)]
    return {
        name: separation(*(np.array([each[name] for each in side]) for side in sides))[0]
        for name in LABEL_FREE
    }


def _labelled_signals(measurement: Measurement, window: Images) -> dict[str, float]:
    return _signals(measurement.with_values(label_values(measurement.log_probs, window.labels)))


def _signals(measurement: Measurement) -> dict[str, float]:
    tally = measurement.tally()
    means = {name: float(tally.totals[name].mean) for name in LABEL_FREE if name != "drift"}
    drift = score(tally.moments, Metric.WASSERSTEIN).drift
    return {"drift": drift, **means, **quality_signals(tally.totals)}
