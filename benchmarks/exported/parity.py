"""How far the scores of an export that keeps its BatchNorm lie from the eager network's."""

import argparse

import numpy as np

from benchmarks.alarms.rig import print_table
from benchmarks.common import images
from benchmarks.common.corruptions import corrupt
from benchmarks.exported.networks import Network
from monitor.domain.records import Batch
from monitor.domain.signals import Metric
from monitor.drift.scores import score

WINDOW = 8


def run(network: Network, options: argparse.Namespace) -> None:
    clean = images.load(options.images).test.inputs[:WINDOW]
    windows = [clean, corrupt(clean, "noise", 3), corrupt(clean, "dark", 5)]
    expected = _scores(network, "eager", windows)
    rows = (
        [form, f"{np.abs(_scores(network, form, windows) / expected - 1).max():.0e}"]
        for form in ("unfolded", "program")
    )
    print_table(["Form", "Largest relative error of a layer's score"], rows)


def _scores(network: Network, form: str, windows: list[np.ndarray]) -> np.ndarray:
    model = network.zoo(form).load("net")
    moments = (model.measure([Batch(window)]).tally().moments for window in windows)
    scores = [score(each, Metric.WASSERSTEIN).layers for each in moments]
    return np.array([[layers[name] for name in sorted(layers)] for layers in scores])
