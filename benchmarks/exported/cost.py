"""Processor time on one thread, as ratios between contenders that take turns."""

import argparse
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.alarms.rig import print_table
from benchmarks.exported.networks import DEPTHS, FULL_SIDE, Network
from monitor.domain.records import Batch
from monitor.domain.signals import Metric
from monitor.drift.scores import score
from monitor.models.backends.onnx.instrument import instrument
from monitor.probe import GraphProbe

BATCH = 4

Work = Callable[[], object]


def run(network: Network, options: argparse.Namespace) -> None:
    shape = (BATCH, 3, FULL_SIDE, FULL_SIDE)
    images = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for form in ("folded", "unfolded"):
            original, copy = network.file(form), Path(folder) / f"{form}.onnx"
            instrument(original, copy, ["*"], None)
            _serving(form, original, copy, _scoring(network, form, images), images, options.rounds)
    for form in ("folded", "eager", "program"):
        _depths(network, form, images, max(3, options.rounds // 3))


def _depths(network: Network, form: str, images: np.ndarray, rounds: int) -> None:
    depths = {f"{form}, first {n}": _scoring(network, form, images, n) for n in DEPTHS}
    _print(_race({f"{form}, whole": _scoring(network, form, images)} | depths, rounds))


def _serving(
    form: str, original: Path, copy: Path, scoring: Work, images: np.ndarray, rounds: int
) -> None:
    """ONNX Runtime's speed depends on the size of a call, so there are two of each contender."""
    plain, instrumented = _session(original), _session(copy)

    def serve(session: onnxruntime.InferenceSession, size: int, then: Callable = id) -> None:
        for start in range(0, BATCH, size):
            then(session.run(None, {"x": images[start : start + size]}))

    with GraphProbe(lambda record, segment: None) as probe:

        def probed(size: int) -> None:
            serve(instrumented, size, probe.observe)
            probe.flush()  # so that the probe's thread and a whole record count too

        for size in (BATCH, 1):
            contenders = {
                f"{form}, plain ONNX Runtime, calls of {size}": partial(serve, plain, size),
                "scoring": scoring,
                "instrumented": partial(serve, instrumented, size),
                "instrumented, with the probe": partial(probed, size),
            }
            _print(_race(contenders, rounds))
    if probe.dropped:
        raise SystemExit(f"the probe dropped samples: {probe.dropped}")


def _session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def _scoring(network: Network, form: str, images: np.ndarray, depth: int | None = None) -> Work:
    """All that a worker does between a decoded record and its layers' scores."""
    model = network.zoo(form, depth=depth).load("net")
    return lambda: score(model.measure([Batch(images)]).tally().moments, Metric.WASSERSTEIN)


def _race(contenders: Mapping[str, Work], rounds: int) -> dict[str, np.ndarray]:
    """Each one's seconds by round. One round warms up, and the order is reversed every round."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(1 + rounds):
        for name in order:
            start = time.process_time()
            contenders[name]()
            seconds[name].append(time.process_time() - start)
        order.reverse()
    return {name: np.array(each[1:]) for name, each in seconds.items()}


def _print(seconds: Mapping[str, np.ndarray]) -> None:
    first, rows = next(iter(seconds.values())), []
    for name, each in seconds.items():
        low, middle, high = np.quantile(each / first, [0.25, 0.5, 0.75])
        rate = f"{BATCH / np.median(each):.0f}"
        rows.append([name, rate, f"{middle:.2f}× ({low:.2f} to {high:.2f})", f"{1 / middle:.1f}×"])
    print_table(["", "Samples a second", "Time (quartiles)", "Speed"], rows)
