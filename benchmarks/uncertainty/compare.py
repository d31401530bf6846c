"""Uncertainty methods on real images: quality, unseen classes, cost, and what tracks accuracy.

python -m benchmarks.uncertainty.compare IMAGE_FOLDER FASHION_MNIST_FOLDER
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.common import images
from benchmarks.common.corruptions import KINDS, STRENGTHS, corrupt
from benchmarks.common.images import Images
from benchmarks.uncertainty import cost, methods, tracking
from benchmarks.uncertainty.methods import Prediction, ensemble_name, quality, separation
from benchmarks.uncertainty.monitored import monitors
from benchmarks.uncertainty.networks import MEMBERS, PERTURBATIONS, RECIPES, SEEN, trained
from benchmarks.uncertainty.report import print_table, save

CLEAN_IMAGES = 4000
UNSEEN_IMAGES = 1000
HEADINGS = {"accuracy": "Accuracy", "nll": "NLL", "brier": "Brier", "ece": "ECE"}

Predictions = Mapping[str, Prediction]
Qualities = Mapping[str, Mapping[str, float]]


def corrupted_windows(pool: Images) -> list[Images]:
    """A window for each kind and strength, each of its own images."""
    rng = np.random.default_rng(0)
    drawn = [(pool.draw(tracking.WINDOW, rng), kind, at) for kind in KINDS for at in STRENGTHS]
    return [Images(corrupt(each.inputs, kind, at, rng), each.labels) for each, kind, at in drawn]


def report_quality(clean: Qualities, corrupted: Qualities, costs: Mapping[str, float]) -> None:
    def cell(name: str, measure: str) -> str:
        digits = 4 if measure == "brier" else 3
        return f"{clean[name][measure]:.{digits}f} / {corrupted[name][measure]:.{digits}f}"

    rows = {
        name: {heading: cell(name, measure) for measure, heading in HEADINGS.items()}
        | {"Cost": f"{costs[name]:.2f}×"}
        for name in clean
    }
    print_table("Clean / corrupted", rows)


def report_unseen(seen: Predictions, unseen: Mapping[str, Predictions]) -> None:
    def cell(old: np.ndarray, new: np.ndarray) -> str:
        return "{:.3f} / {:.3f}".format(*separation(old, new))

    rows: dict[str, dict[str, str]] = {name: {} for name in seen}
    for source, predictions in unseen.items():
        for name, new in predictions.items():
            old = seen[name]
            rows[name][f"{source}, confidence"] = cell(-old.probs.max(1), -new.probs.max(1))
            own = "" if old.doubt is None else cell(old.doubt, new.doubt)
            rows[name][f"{source}, epistemic"] = own
    print_table("AUROC / AUPR", rows)


def plot_ensembles(clean: Qualities, corrupted: Qualities) -> None:
    figure = Figure(figsize=(11, 5), layout="constrained")
    sizes = range(1, MEMBERS + 1)
    sets = {"clean": clean, "corrupted": corrupted}
    for row, (title, found) in zip(figure.subplots(2, 4, sharex=True), sets.items(), strict=True):
        for axes, (measure, heading) in zip(row, HEADINGS.items(), strict=True):
            for perturbation in PERTURBATIONS:
                values = [found[ensemble_name(size, perturbation)][measure] for size in sizes]
                axes.plot(sizes, values, "o-", label=perturbation)
            axes.set(title=f"{heading}, {title}", xticks=sizes)
    figure.axes[0].legend(title="perturbation")
    figure.supxlabel("members")
    save(figure, "ensembles")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare uncertainty methods on images.")
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("fashion", type=Path, help="a folder holding Fashion-MNIST's IDX files")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = images.load(arguments.images)
    networks = {name: trained(data, name) for name in RECIPES}

    pool = data.test.of_classes(SEEN)
    clean, windows = pool[:CLEAN_IMAGES], corrupted_windows(pool)
    corrupted = Images(
        np.concatenate([window.inputs for window in windows]),
        np.concatenate([window.labels for window in windows]),
    )
    unseen = {
        "near": data.test[~np.isin(data.test.labels, SEEN)][:UNSEEN_IMAGES],
        "far": images.load_fashion_mnist(arguments.fashion).test[:UNSEEN_IMAGES],
    }

    on_clean, on_corrupted = (methods.predict_all(networks, x.inputs) for x in (clean, corrupted))
    qualities = [
        {name: quality(prediction.probs, truth) for name, prediction in found.items()}
        for found, truth in [(on_clean, clean), (on_corrupted, corrupted)]
    ]
    report_quality(*qualities, cost.method_costs(networks, clean.inputs))
    plot_ensembles(*qualities)
    report_unseen(
        on_clean, {name: methods.predict_all(networks, x.inputs) for name, x in unseen.items()}
    )
    monitored = monitors(data)
    tracking.track_accuracy(monitored, windows)
    tracking.notice_unseen(monitored, clean, unseen)
    cost.daemon_costs()


if __name__ == "__main__":
    main()
