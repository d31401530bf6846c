"""The pictures that `evaluate` writes. Imported only when matplotlib is installed."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from monitor.domain.errors import UsageError
from monitor.offline.evaluate import Quality


def write_plots(folder: Path, model: str, qualities: Sequence[Quality]) -> list[Path]:
    figures = {
        folder / "reliability.png": _reliability(qualities),
        folder / "accuracy-by-threshold.png": _thresholds(qualities),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, figure in figures.items():
            figure.suptitle(f"{model}, {qualities[0].samples:,} samples", parse_math=False)
            figure.savefig(path)
    except OSError as error:
        problem = f"cannot write to {folder} ({error.strerror})"
        raise UsageError(f"--plots: {problem}; name a folder that you can write to") from None
    return list(figures)


def _reliability(qualities: Sequence[Quality]) -> Figure:
    figure = _figure("Confidence", "Samples")
    top, bottom = figure.axes
    top.plot([0, 1], [0, 1], "--", color="grey", label="perfectly calibrated")
    for quality in qualities:
        bins, label = quality.reliability, f"{_label(quality)}: ECE {quality.ece:.3f}"
        confidence = [each.confidence for each in bins]
        top.plot(confidence, [each.accuracy for each in bins], "o-", label=label)
        lower, width = [each.lower for each in bins], bins[0].upper - bins[0].lower
        bottom.bar(lower, [each.samples for each in bins], width, align="edge", alpha=0.5)
    top.legend()
    return figure


def _thresholds(qualities: Sequence[Quality]) -> Figure:
    figure = _figure("Least confidence at which the model answers", "Share answered")
    top, bottom = figure.axes
    for quality in qualities:
        points = quality.thresholds
        thresholds = [each.threshold for each in points]
        top.plot(thresholds, [each.accuracy for each in points], "o-", label=_label(quality))
        bottom.plot(thresholds, [each.coverage for each in points], "o-")
    top.legend()
    return figure


def _figure(across: str, below: str) -> Figure:
    """Accuracy in a tall panel, over a short one that says how many samples it rests on."""
    figure = Figure(figsize=(6, 6.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    top.set(ylabel="Accuracy", xlim=(-0.02, 1.02))
    top.grid(alpha=0.3)
    bottom.set(xlabel=across, ylabel=below)
    return figure


def _label(quality: Quality) -> str:
    return "as it is" if quality.temperature == 1 else f"at temperature {quality.temperature:.2f}"
