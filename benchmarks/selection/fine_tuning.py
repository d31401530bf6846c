"""Which score best foretells how well a zoo model fine-tunes to a small new data set.

python -m benchmarks.selection.fine_tuning IMAGE_FOLDER FASHION_MNIST_FOLDER
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr, wasserstein_distance_nd
from torch import nn

from benchmarks.common import images, networks, training
from benchmarks.common.corruptions import corrupt
from benchmarks.common.images import Images, Splits
from benchmarks.selection import report, rig, wide_zoo
from monitor.domain.records import Batch
from monitor.offline.fine_tuning import order_for_fine_tuning
from monitor.scoring.scorer import Scorers

TRAIN, TEST, EPOCHS = 512, 1_000, 4
METHODS = ("Drift", "FSA", "DSA", "RSA", "LEEP")


@dataclass(frozen=True)
class Task:
    name: str
    train: Images
    test: Images


def tasks(data: Splits, other: Splits) -> Iterator[Task]:
    """Five classes each, renumbered, in images that no source model has seen."""
    rng = np.random.default_rng(0)
    shifts = [("noise", 0), ("motion", 4), ("speckle", 5), ("fog", 4), ("rotation", 4)]
    plans = [("photos", data, *shift) for shift in shifts]
    plans += [("fashion", other, *shift) for shift in [("noise", 0), ("impulse", 4), ("blur", 4)]]
    for name, splits, kind, strength in plans:
        classes = np.sort(rng.choice(splits.test.classes, 5, replace=False))
        pool = splits.test.of_classes(tuple(classes)).draw(TRAIN + TEST, rng)
        task = Images(corrupt(pool.inputs, kind, strength, rng), classes.searchsorted(pool.labels))
        yield Task(f"{name}, {kind if strength else 'clean'}", task[:TRAIN], task[TRAIN:])


def fine_tuned_accuracy(network: nn.Sequential, task: Task) -> float:
    torch.manual_seed(0)
    network[-1] = nn.Linear(network[-1].in_features, task.train.classes)
    return training.accuracy(training.train(network, task.train, EPOCHS), task.test)


def feature_sparsity(network: nn.Sequential, task: Task) -> float:
    """FSA: the share of zeros in the last feature maps."""
    return float((training.predict(network[:-4], task.train.inputs) == 0).mean())


def centroids(extractor: nn.Sequential, some: Images) -> tuple[np.ndarray, np.ndarray]:
    features = training.predict(extractor[:-1], some.inputs)
    labels, counts = np.unique(some.labels, return_counts=True)
    return np.array([features[some.labels == label].mean(axis=0) for label in labels]), counts


def dissimilarities(network: nn.Sequential, task: Task) -> np.ndarray:
    return pdist(training.predict(network[:-1], task.train.inputs[:200]), "correlation")


def score_sources(
    scorers: Scorers, members: dict[str, wide_zoo.Member], domains: dict[str, tuple], task: Task
) -> dict[str, list[float]]:
    """Each method's score of each source, higher meaning better."""
    batches = [Batch(task.train.inputs, task.train.labels)]
    ours = {source.name: source for source in order_for_fine_tuning(scorers, batches, "drift")}
    torch.manual_seed(0)
    own_model = training.train(networks.resnet(task.train.classes), task.train, 2 * EPOCHS)
    own_geometry = dissimilarities(own_model, task)
    points, sizes = centroids(members["generalist"].network(), task.train)
    scores = {method: [] for method in METHODS}
    for name, member in members.items():
        network, (source_points, source_sizes) = member.network(), domains[name]
        scores["Drift"].append(-ours[name].drift)
        scores["FSA"].append(feature_sparsity(network, task))
        scores["DSA"].append(-wasserstein_distance_nd(source_points, points, source_sizes, sizes))
        scores["RSA"].append(spearmanr(dissimilarities(network, task), own_geometry).statistic)
        scores["LEEP"].append(ours[name].leep)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("fashion_mnist", type=Path, help="a folder holding the IDX files")
    args = parser.parse_args()
    data, other = images.load(args.images), images.load_fashion_mnist(args.fashion_mnist)
    members = wide_zoo.members(data, other)
    with tempfile.TemporaryDirectory() as folder:
        entries = {name: member.entry() for name, member in members.items()}
        scorers = rig.scorers_for(wide_zoo.write_manifest(Path(folder) / "zoo.yaml", entries))
    extractor = members["generalist"].network()
    domains = {name: centroids(extractor, each.reference(500)) for name, each in members.items()}

    rows, losses, correlations = [], [], []
    for task in tasks(data, other):
        truth = np.array([100 * fine_tuned_accuracy(m.network(), task) for m in members.values()])
        scores = score_sources(scorers, members, domains, task).values()
        losses.append(truth.max() - [truth.mean(), *(truth[np.argmax(each)] for each in scores)])
        correlations.append([spearmanr(each, truth).statistic for each in scores])
        rows.append([task.name, f"{truth.max():.1f}", *(f"{lost:.1f}" for lost in losses[-1])])
    rows.append(["Mean points lost", "", *(f"{lost:.1f}" for lost in np.mean(losses, axis=0))])
    rows.append(["Mean Spearman", "", "0", *(f"{r:.2f}" for r in np.mean(correlations, axis=0))])
    report.print_table(["Task", "Best, %", "Random", *METHODS], rows)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
