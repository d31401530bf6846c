"""Pretrained models, most without running statistics, on small references."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.alarms.rig import Rig, draw, print_table, skewed, unseen
from benchmarks.common.corruptions import corrupt
from benchmarks.common.images import Splits
from monitor.alerts import sequential
from monitor.domain.moments import Measurement

MANIFEST = Path(__file__).with_suffix(".yaml")
IMAGES = {"resnet18": (1000, 1024), "dinov2": (400, 384), "detr": (400, 384), "vit": (256, 192)}
KINDS = ("noise", "blur", "fog")
STRENGTH = 3
WINDOW = 32
WINDOWS = 100
LIMIT = sequential.threshold(sequential.Budget.parse("1/30d"), windows_per_second=1.0)


def run(data: Splits, plots: Path) -> None:
    header = ["Model", "Channels", "Reference", "Clean: p < 0.01", "Skewed: p < 0.01"]
    header += ["Clean alarms", *(f"{kind}: p, windows to alarm" for kind in KINDS)]
    print_table(header, (_row(data, name) for name in IMAGES))


def measure(data: Splits, name: str) -> tuple[Rig, Measurement, Measurement, list[Measurement]]:
    rig, (reference, clean) = Rig.open(MANIFEST, name, data.cache), IMAGES[name]
    inputs = unseen(data).inputs
    shifted = [corrupt(inputs[-2 * WINDOW :], kind, STRENGTH) for kind in KINDS]
    return (
        rig,
        rig.cached(inputs[:reference]),
        rig.cached(inputs[reference : reference + clean]),
        [rig.cached(each) for each in shifted],
    )


def _row(data: Splits, name: str) -> list[object]:
    rig, reference, clean, shifted = measure(data, name)
    rig, rng = rig.calibrated(reference, None), np.random.default_rng(0)
    rows, labels = np.arange(len(clean)), unseen(data).labels[len(reference) :]
    stable = [clean[draw(rows, labels, WINDOW, None, rng)] for _ in range(WINDOWS)]
    enough = np.bincount(labels[rows]).min() >= WINDOW
    mixes = [skewed(labels, rng) for _ in range(WINDOWS * enough)]
    tilted = [clean[draw(rows, labels, WINDOW, mix, rng)] for mix in mixes]
    return [
        name,
        f"{clean.mean.shape[1]:,}",
        len(reference),
        _flagged(rig, stable),
        _flagged(rig, tilted),
        "none" if _windows_to_alarm(rig, stable) is None else "yes",
        *(_detection(rig, each, rng) for each in shifted),
    ]


def _detection(rig: Rig, shifted: Measurement, rng: np.random.Generator) -> str:
    """The first two windows share no image; later ones are drawn again from the same images."""
    later = (rng.choice(len(shifted), WINDOW, replace=False) for _ in range(WINDOWS - 2))
    windows = (shifted[rows] for rows in (slice(WINDOW), slice(WINDOW, None), *later))
    return f"{rig.p_value(shifted[:WINDOW]):.0e}, {_windows_to_alarm(rig, windows) or 'never'}"


def _flagged(rig: Rig, windows: list[Measurement]) -> str:
    return f"{np.mean([rig.p_value(each) < 0.01 for each in windows]):.1%}" if windows else "–"


def _windows_to_alarm(rig: Rig, windows: Iterable[Measurement]) -> int | None:
    evidence = 0.0
    for count, window in enumerate(windows, 1):
        signals = rig.score(window).signals
        p_value, effect = signals["p_value"], signals["effect_size"]
        evidence = sequential.accumulate(
            evidence, p_value, effect, sequential.DEFAULT_MIN_EFFECT, LIMIT
        )
        if evidence >= LIMIT:
            return count
    return None
