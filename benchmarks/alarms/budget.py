"""False alarms against the budget, and detection delay, through the product's scorer and rules."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.alarms.rig import Rig, draw, print_table, skewed, split, unseen
from benchmarks.common.corruptions import KINDS, STRENGTHS, corrupt
from benchmarks.common.images import Images, Splits
from monitor.alerts.lifecycle import Pace, Reading, advance
from monitor.alerts.rules import Rule
from monitor.alerts.sequential import Budget
from monitor.domain.alerts import AlertState, Track
from monitor.domain.moments import Measurement
from monitor.domain.signals import Signal

SEGMENTS = 50
EXPECTED_ALARMS = 20
START = datetime(2030, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
# Window size, reference size, whether each segment keeps a skewed mix of its own, windows.
CLEAN_RUNS = (
    (32, 4_000, False, 10_000),
    (32, 4_000, True, 4_000),
    (256, 4_000, True, 1_500),
    (256, 500, True, 1_500),
)
DELAY_WINDOW = 32
DELAY_WINDOWS = 30


def run(data: Splits, plots: Path) -> None:
    rig, images = Rig.small(data, "resnet"), unseen(data)
    clean = rig.cached(images.inputs)
    header = ["Window", "Reference", "Class mix", "Windows", "Budget", "Alarms"]
    print_table(header, (_clean_run(rig, clean, images.labels, *each) for each in CLEAN_RUNS))
    reference, test = split(len(clean), seed=0)
    rig = rig.calibrated(clean[reference], images.labels[reference])
    shown = images[test[: DELAY_WINDOW * DELAY_WINDOWS]]
    print_table(["Corruption", *map(str, STRENGTHS)], (_delays(rig, shown, k) for k in KINDS))
    print_table(["Change", "p_value", "effect_size"], _trivia(rig, images[test[:4_096]]))


def alarms(rig: Rig, budget: Budget, windows: Iterable[tuple[str, Measurement]]) -> Iterator[int]:
    """The number of each window that fires an alert, on a clock of one window a second."""
    rule, tracks = Rule("shift", Signal.P_VALUE, budget=budget), {}
    pace = Pace(START - SECOND * ago for ago in range(512, 0, -1))
    for number, (segment, window) in enumerate(windows, 1):
        time, before = START + SECOND * number, tracks.get(segment, Track())
        pace.note(time)
        reading = Reading(segment, 0, time, time, rig.score(window))
        tracks[segment] = advance(before, rule, reading, pace)
        if tracks[segment].state is AlertState.FIRING and before.state is not AlertState.FIRING:
            yield number


def _clean_run(
    rig: Rig,
    clean: Measurement,
    labels: np.ndarray,
    size: int,
    reference_size: int,
    skew: bool,
    count: int,
) -> list[object]:
    (reference, test), rng = split(len(clean), 0, reference_size), np.random.default_rng(0)
    rig = rig.calibrated(clean[reference], labels[reference])
    mixes = [skewed(labels, rng) if skew else None for _ in range(SEGMENTS)]
    windows = (
        (f"camera-{segment}", clean[draw(test, labels, size, mixes[segment], rng)])
        for segment in rng.integers(SEGMENTS, size=count)
    )
    raised = len(list(alarms(rig, Budget(EXPECTED_ALARMS, SECOND * count), windows)))
    mix = "each segment's own skew" if skew else "stable"
    return [size, f"{reference_size:,}", mix, f"{count:,}", EXPECTED_ALARMS, raised]


def _delays(rig: Rig, images: Images, kind: str) -> list[object]:
    def delay(strength: int) -> object:
        parts = np.split(corrupt(images.inputs, kind, strength), DELAY_WINDOWS)
        windows = (("camera-0", rig.measure(part)) for part in parts)
        return next(alarms(rig, Budget.parse("1/30d"), windows), f"over {DELAY_WINDOWS}")

    return [kind, *map(delay, STRENGTHS)]


def _trivia(rig: Rig, images: Images) -> Iterator[list[str]]:
    """One huge window for each change."""
    pixels = images.inputs.astype(np.float32)
    noise = np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    changes = {
        "none": pixels,
        "2 levels brighter": pixels + 2,
        "2% darker": pixels * 0.98,
        "noise of 1 level": pixels + noise,
        **{f"{kind} 1": corrupt(images.inputs, kind, 1) for kind in ("rotation", "blur", "noise")},
    }
    for name, changed in changes.items():
        signals = rig.score(rig.measure(changed.clip(0, 255).round().astype(np.uint8))).signals
        yield [name, f"{signals['p_value']:.1g}", f"{signals['effect_size']:.2f}"]
