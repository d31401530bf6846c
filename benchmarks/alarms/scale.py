"""Time and memory at the size of ResNet-50 with 1,000 classes, on made-up measurements."""

import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from benchmarks.alarms.rig import print_table
from benchmarks.common.images import Splits
from monitor.baseline.calibration import Calibration
from monitor.domain.moments import Layer, Layout, Measurement
from monitor.domain.signals import Metric

CLASSES = 1_000
SAMPLES = 4_000
CHUNK = 50
WINDOW = 256
WIDTHS = [64] * 7 + [128] * 8 + [256] * 16 + [512] * 11 + [1024] * 7 + [2048] * 4
LAYOUT = Layout(tuple(Layer(f"bn{index}", width) for index, width in enumerate(WIDTHS)))


def run(data: Splits, plots: Path) -> None:
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(CLASSES, 100)) / 30
    channels = rng.normal(size=(100, sum(WIDTHS)))

    def measure(size: int) -> tuple[Measurement, np.ndarray]:
        labels = rng.integers(CLASSES, size=size)
        mean = traits[labels] @ channels + rng.normal(0, 0.5, (size, sum(WIDTHS)))
        logits = rng.normal(size=(size, CLASSES)) + 4 * (labels[:, None] == np.arange(CLASSES))
        count, var = np.full((size, len(WIDTHS)), 49.0), rng.uniform(0.3, 1, mean.shape)
        return Measurement(LAYOUT, count, mean, var, log_softmax(logits, axis=1)), labels

    tracemalloc.start()
    calibration = Calibration(Metric.WASSERSTEIN)
    adding = sum(_timed(calibration.add, *measure(CHUNK))[1] for _ in range(SAMPLES // CHUNK))
    baseline, finishing = _timed(calibration.finish)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    prepared, preparing = _timed(baseline.prepare, measure(WINDOW)[0])
    tally = prepared.tally()
    assessing = np.median([_timed(baseline.assess, tally)[1] for _ in range(9)])
    rows = [
        ["Calibration, per sample", f"{1e3 * adding / SAMPLES:.1f} ms"],
        ["Calibration, once at the end", f"{finishing:.0f} s"],
        ["Peak memory", f"{peak / 1e6:.0f} MB"],
        ["Stored baseline", f"{len(baseline.to_bytes()) / 1e6:.0f} MB"],
        ["Scoring, per sample", f"{1e3 * preparing / WINDOW:.2f} ms"],
        ["Scoring, per window", f"{1e3 * assessing:.0f} ms"],
    ]
    print_table([f"{sum(WIDTHS):,} channels, {CLASSES:,} classes", "Cost"], rows)


def _timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started
