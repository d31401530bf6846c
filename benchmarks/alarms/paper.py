"""The experiments of Lee et al. (arXiv 2107.00191) on the raw drift score, at a small size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import pearsonr, spearmanr

from benchmarks.alarms.rig import Rig, print_table
from benchmarks.common import zoo
from benchmarks.common.corruptions import KINDS, STRENGTHS, corrupt
from benchmarks.common.images import Images, Splits
from benchmarks.selection import wide_zoo
from monitor.domain.signals import Metric
from monitor.drift.scores import score

IMAGES = 256
TRUNCATED_IMAGES = 128
RATIOS = (1.0, 0.5, 0.25, 0.1)
OVERLAP_DRAWS = 4


def run(data: Splits, plots: Path) -> None:
    figure = Figure(figsize=(11, 3), layout="constrained")
    *panels, last = figure.subplots(1, len(zoo.CLEAN) + 1)
    sweeps = {name: _sweep(Rig.small(data, name), data.test[:IMAGES]) for name in zoo.CLEAN}
    header = ["Model", "Accuracy", "Clean drift", "Spearman", "Cosine", "Within a corruption"]
    print_table([*header, "With vgg's drift"], _architectures(sweeps))
    for axes, (name, sweep) in zip(panels, sweeps.items(), strict=True):
        for kind in sweep[1:].reshape(len(KINDS), len(STRENGTHS), -1):
            axes.semilogx(kind[:, 0], 100 * kind[:, 2], ".-", linewidth=0.6)
        axes.set(title=name, xlabel="Drift", ylabel="Accuracy, %")
    overlaps = {name: _overlap(data, name, recipe) for name, recipe in _specialists(data)}
    header = ["Model", "Drift: all shared", "Half", "None", "Pearson r", "Points per 0.01"]
    print_table(header, (_overlap_row(name, points) for name, points in overlaps.items()))
    for points in overlaps.values():
        last.plot(points[:, 1], 100 * points[:, 2], ".", markersize=4)
    last.set(title="overlap test", xlabel="Drift", ylabel="Accuracy gap, points")
    figure.savefig(plots / "alarms-paper.png", dpi=90)
    print_table(["rank_ratio", "Clean drift", "Spearman"], (_truncated(data, r) for r in RATIOS))


def _observe(rig: Rig, inputs: np.ndarray, labels: np.ndarray) -> list[float]:
    """Wasserstein drift, cosine drift and accuracy."""
    measured = rig.measure(inputs)
    drifts = [score(measured.tally().moments, metric).drift for metric in Metric]
    return [*drifts, np.mean(measured.log_probs.argmax(axis=1) == labels)]


def _sweep(rig: Rig, images: Images, strengths: tuple[int, ...] = STRENGTHS) -> np.ndarray:
    """A row for clean images, then one for each corruption and strength."""
    cases = [(KINDS[0], 0), *((kind, strength) for kind in KINDS for strength in strengths)]
    return np.array([_observe(rig, corrupt(images.inputs, *case), images.labels) for case in cases])


def _tracking(sweep: np.ndarray, metric: int = 0) -> float:
    return spearmanr(sweep[:, metric], -sweep[:, 2]).statistic


def _architectures(sweeps: dict[str, np.ndarray]) -> Iterator[list[str]]:
    for name, sweep in sweeps.items():
        within = np.mean([_tracking(kind) for kind in np.split(sweep[1:], len(KINDS))])
        agreement = spearmanr(sweep[:, 0], sweeps["vgg"][:, 0]).statistic
        correlations = (_tracking(sweep), _tracking(sweep, metric=1), within, agreement)
        yield [
            name,
            f"{sweep[0, 2]:.0%}",
            f"{sweep[0, 0]:.4f}",
            *map("{:.2f}".format, correlations),
        ]


def _specialists(data: Splits) -> Iterator[tuple[str, zoo.Recipe]]:
    members = wide_zoo.members(data, data)
    return ((name, member.recipe) for name, member in members.items() if member.recipe.classes)


def _overlap(data: Splits, name: str, recipe: zoo.Recipe) -> np.ndarray:
    """Rows of the share of test classes that were trained on, the drift and the accuracy gap."""
    entry = {name: zoo.entry(data, name, recipe)}
    manifest = wide_zoo.write_manifest(data.cache / "zoo" / "overlap.yaml", entry)
    rig, rng = Rig.open(manifest, name, data.cache), np.random.default_rng(0)
    own, others = recipe.classes, np.setdiff1d(range(data.test.classes), recipe.classes)
    points = []
    for shared in np.arange(len(own) + 1).repeat(OVERLAP_DRAWS):
        classes = (*rng.permutation(own)[:shared], *rng.permutation(others)[: len(own) - shared])
        images = data.test.of_classes(classes).draw(IMAGES, rng)
        drift, _, accuracy = _observe(rig, images.inputs, images.labels)
        points.append([shared / len(own), drift, entry[name]["accuracy"] - accuracy])
    return np.array(points)


def _overlap_row(name: str, points: np.ndarray) -> list[str]:
    shares, drifts, gaps = points.T
    means = drifts.reshape(-1, OVERLAP_DRAWS).mean(axis=1)
    levels = np.interp([1, 0.5, 0], shares[::OVERLAP_DRAWS], means)
    fit = f"{pearsonr(drifts, gaps).statistic:.2f}", f"{np.polyfit(drifts, gaps, 1)[0]:.1f}"
    return [name, *map("{:.4f}".format, levels), *fit]


def _truncated(data: Splits, ratio: float) -> list[object]:
    sweep = _sweep(Rig.small(data, "resnet", ratio), data.test[:TRUNCATED_IMAGES], (2, 4))
    return [ratio, f"{sweep[0, 0]:.4f}", f"{_tracking(sweep):.2f}"]
