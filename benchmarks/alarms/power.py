"""The share of shifted windows caught, beside Alibi Detect's MMD and KS tests."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.alarms.rig import Rig, draw, joined, print_table, skewed, split, unseen
from benchmarks.common import training, zoo
from benchmarks.common.corruptions import KINDS, corrupt
from benchmarks.common.images import Splits

WINDOW = 32
CLEAN_WINDOWS = 1_000
SHIFTED_WINDOWS = 40
SHIFTED_IMAGES = 1_000
LEVEL = 0.01
METHODS = {"ours": "Drift Monitor", "mmd": "MMD on embeddings", "ks": "KS on softmax"}
COLOURS = {"ours": "#0072b2", "mmd": "#e69f00", "ks": "#999999"}

Scores = dict[str, np.ndarray]  # by method, a score for each window; higher means more shift


def run(data: Splits, plots: Path) -> None:
    scores = {name: _scores(data, name) for name in zoo.CLEAN}
    header = ["Model", "Threshold: 1% of", *METHODS.values()]
    print_table(header, (row for name in scores for row in _matched(name, scores[name])))
    header = ["Model", "Stable", "Skewed", "Mild", "Mild, moments only", "A tenth at 3", "At 5"]
    print_table(header, (_nominal(data, name, scores[name]) for name in scores))
    _plot(list(scores.values()), plots / "alarms-mild.png")


def _scores(data: Splits, name: str) -> Scores:
    """Stable clean windows, then skewed ones, then those of each mild corruption."""
    rig, images, rng = Rig.small(data, name), unseen(data), np.random.default_rng(0)
    reference, test = split(len(images), seed=0)
    shifted = np.concatenate([corrupt(images.inputs[test[:SHIFTED_IMAGES]], k, 1) for k in KINDS])
    mixes = [None] * CLEAN_WINDOWS + [skewed(images.labels, rng) for _ in range(CLEAN_WINDOWS)]
    windows = [draw(test, images.labels, WINDOW, mix, rng) for mix in mixes] + [
        len(images) + kind * SHIFTED_IMAGES + rng.choice(SHIFTED_IMAGES, WINDOW, replace=False)
        for kind in np.arange(len(KINDS)).repeat(SHIFTED_WINDOWS)
    ]
    samples = joined([rig.cached(images.inputs), rig.cached(shifted)])
    rig = rig.calibrated(samples[reference], images.labels[reference])
    embeddings = training.predict(zoo.network(data, name)[:-1], np.r_[images.inputs, shifted])
    return {
        "ours": -np.log([rig.p_value(samples[rows]) for rows in windows]),
        "moments": -np.log([rig.p_value(samples[rows], moments_only=True) for rows in windows]),
        **_peers(
            rig.cache,
            embeddings=embeddings,
            softmax=np.exp(samples.log_probs),
            reference=reference,
            windows=np.array(windows),
        ),
    }


def _peers(cache: Path, **arrays: np.ndarray) -> Scores:
    key = hashlib.sha256(b"".join(each.tobytes() for each in arrays.values())).hexdigest()[:16]
    given, answer = cache / "peer-windows.npz", cache / f"peer-{key}.npz"
    if not answer.exists():
        if not (python := os.environ.get("ALIBI_PYTHON")):
            raise SystemExit("set ALIBI_PYTHON to the interpreter that has alibi-detect and torch")
        np.savez(given, **arrays)
        script = Path(__file__).with_name("alibi_peer.py")
        subprocess.run([python, script, given, answer], check=True)
    with np.load(answer) as scores:
        return dict(scores)


def _parts(scores: np.ndarray) -> list[np.ndarray]:
    return np.split(scores, [CLEAN_WINDOWS, 2 * CLEAN_WINDOWS])


def _caught(scores: np.ndarray, clean: int) -> np.ndarray:
    """By corruption, at the threshold that flags 1% of the stable (0) or skewed (1) windows."""
    parts = _parts(scores)
    return (parts[2] > np.quantile(parts[clean], 1 - LEVEL)).reshape(len(KINDS), -1).mean(axis=1)


def _matched(name: str, scores: Scores) -> Iterator[list[str]]:
    for clean, mix in enumerate(("stable windows", "skewed windows")):
        yield [name, mix, *(f"{_caught(scores[method], clean).mean():.0%}" for method in METHODS)]


def _nominal(data: Splits, name: str, scores: Scores) -> list[str]:
    """The share of windows with `p_value < 0.01`."""
    parts = [*_parts(scores["ours"]), _parts(scores["moments"])[2]]
    shares = [np.mean(part > -np.log(LEVEL)) for part in parts]
    return [name, *(f"{share:.1%}" for share in (*shares, *_tenth(data, name)))]


def _tenth(data: Splits, name: str) -> Iterator[float]:
    """Windows of 128, of which 13 are corrupted."""
    rig, images, rng = Rig.small(data, name), unseen(data), np.random.default_rng(0)
    (reference, test), clean = split(len(images), seed=0), rig.cached(images.inputs)
    rig = rig.calibrated(clean[reference], images.labels[reference])
    for strength in (3, 5):
        windows = (
            joined([few[start : start + 13], clean[rng.choice(test[130:], 115, replace=False)]])
            for few in (rig.measure(corrupt(images.inputs[test[:130]], k, strength)) for k in KINDS)
            for start in range(0, 130, 13)
        )
        yield np.mean([rig.p_value(window) < LEVEL for window in windows])


def _plot(models: list[Scores], path: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots()
    for place, (method, label) in enumerate(METHODS.items()):
        caught = 100 * np.mean([_caught(scores[method], clean=0) for scores in models], axis=0)
        places = np.arange(len(KINDS)) + 0.27 * (place - 1)
        axes.bar(places, caught, 0.27, label=label, color=COLOURS[method])
    axes.set_xticks(range(len(KINDS)), KINDS, rotation=30, ha="right")
    axes.set_ylabel("Windows of 32 caught, %")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)
