"""Accuracy over time while the real daemon swaps among twenty models, as the data keeps changing.

python -m benchmarks.selection.recovery IMAGE_FOLDER FASHION_MNIST_FOLDER
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from matplotlib.figure import Figure

from benchmarks.common import images, training, zoo
from benchmarks.common.corruptions import KINDS, corrupt
from benchmarks.common.images import Images, Splits
from benchmarks.selection import report, wide_zoo
from benchmarks.selection.wide_zoo import SUBSETS, Member

WINDOW = 256
REFERENCE_SAMPLES = 1_000
STEPS = (1, 3)  # the windows of one phase that arrive before each run of the daemon
PHASES = 6
STRATEGIES = {"Lowest drift": "lowest_drift", "Guarded": "guarded"}


class Phase(NamedTuple):
    name: str
    pool: Images
    kind: str | None = None

    def window(self, rng: np.random.Generator) -> Images:
        drawn = self.pool.draw(WINDOW, rng)
        return Images(corrupt(drawn.inputs, self.kind, 4 if self.kind else 0, rng), drawn.labels)


@dataclass(frozen=True)
class Scenario:
    name: str
    members: dict[str, Member]  # the first is active at the start
    phases: list[Phase]


def scenarios(data: Splits, other: Splits) -> list[Scenario]:
    wide, clean = wide_zoo.members(data, other), Phase("clean", data.test)
    fashion = Phase("fashion", other.test)

    def corrupted(*kinds: str) -> list[Phase]:
        return [clean, *(Phase(kind, data.test, kind) for kind in kinds), clean]

    def subset(classes: tuple[int, ...]) -> Phase:
        return Phase("".join(map(str, classes)), data.test.of_classes(classes))

    noisy, foggy = Phase("+ noise", other.test, "noise"), Phase("fog", data.test, "fog")
    return [
        Scenario("Corruptions", wide, corrupted("impulse", "fog", "motion", "rotation")),
        Scenario("Class subsets", wide, [clean, *map(subset, SUBSETS[:4]), clean]),
        Scenario("Another data set", wide, [clean, fashion, noisy, foggy, fashion, clean]),
        Scenario("Checkpoints", checkpoints(data), corrupted("speckle", "dark", "motion", "glare")),
    ]


def checkpoints(data: Splits) -> dict[str, Member]:
    """One run that goes on training as its data changes, saved after each stage."""
    found, parent = {"vgg": Member(data, "vgg", zoo.RECIPES["vgg"])}, "vgg"
    for stage, kind in enumerate(itertools.islice(itertools.cycle(KINDS), 19), start=1):
        name = f"stage{stage}-{kind}"
        found[name] = Member(data, name, zoo.Recipe("vgg", 1, parent, (kind,), samples=4_000))
        found[name].network()
        parent = name
    return found


class Rig:
    """A folder with a config that holds a stream for each scenario and strategy."""

    def __init__(self, folder: Path, played: list[Scenario]) -> None:
        self._folder = folder
        self._entries = [{n: each.entry() for n, each in s.members.items()} for s in played]
        self._played = played
        self._files = itertools.count()
        streams = {
            f"{strategy}-{index}": self._stream(index, strategy)
            for index in range(len(played))
            for strategy in STRATEGIES.values()
        }
        config = {"streams": streams, "threads": 1, "log": {"level": "error"}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))

    def calibrate(self) -> None:
        """The daemon learns baselines from the manifests that name references."""
        self._write_manifests(references=True)
        self.command("run", "--until-idle")
        self._write_manifests(references=False)

    def send(self, index: int, window: Images) -> None:
        np.save(self._folder / f"spool-{index}" / f"{next(self._files):04}.npy", window.inputs)

    def query(self, command: str) -> list[dict]:
        return [json.loads(line) for line in self.command(command, "--json").splitlines()]

    def command(self, *arguments: str) -> str:
        line = [sys.executable, "-m", "monitor", *arguments]
        line += ["--config", str(self._folder / "config.yaml")]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout

    def _stream(self, index: int, strategy: str) -> dict[str, object]:
        (self._folder / f"spool-{index}").mkdir(exist_ok=True)
        # Validation accuracies on different data say little of each other, hence the low floor.
        swap = {"mode": "auto", "cooldown": "0s", "max_per_day": 100, "accuracy_floor": 0.5}
        return {
            "source": {"type": "directory", "path": f"spool-{index}"},
            "zoo": f"{strategy}-{index}.yaml",
            "model": next(iter(self._entries[index])),
            "window": {"samples": WINDOW},
            "compute": {"max_loaded_models": 20},
            "estimate": {"enabled": False},
            "rules": [{"name": "drift", "above": 0.01, "select_model": True}],
            "swap": swap | {"strategy": strategy, "probation_windows": 2},
        }

    def _write_manifests(self, references: bool) -> None:
        for index, entries in enumerate(self._entries):
            wide_zoo.write_manifest(self._folder / f"lowest_drift-{index}.yaml", entries)
            if references:
                entries = {
                    n: e | {"reference": self._reference(index, n)} for n, e in entries.items()
                }
            wide_zoo.write_manifest(self._folder / f"guarded-{index}.yaml", entries)

    def _reference(self, index: int, name: str) -> str:
        reference = self._played[index].members[name].reference(REFERENCE_SAMPLES)
        return str(reference.save(self._folder / "references" / f"{name}.npz"))


def play(rig: Rig, played: list[Scenario]) -> list[list[Images]]:
    """Feed every scenario to the daemon, and return the windows that each was sent."""
    rng, sent = np.random.default_rng(0), [[] for _ in played]
    for phase, count in itertools.product(range(PHASES), STEPS):
        for (index, scenario), _ in itertools.product(enumerate(played), range(count)):
            sent[index].append(scenario.phases[phase].window(rng))
            rig.send(index, sent[index][-1])
        rig.command("run", "--until-idle")
    return sent


def curves(rig: Rig, played: list[Scenario], sent: list[list[Images]]) -> Iterator[dict]:
    """The true accuracy on each window, of the model that the history says was active."""
    history = rig.query("history")
    for index, (scenario, windows) in enumerate(zip(played, sent, strict=True)):
        networks = {name: member.network() for name, member in scenario.members.items()}
        truth = [
            {n: training.accuracy(net, each) for n, net in networks.items()} for each in windows
        ]
        lines = {"Never swap": [next(iter(each.values())) for each in truth]}
        for label, strategy in STRATEGIES.items():
            active = [row["model"] for row in history if row["stream"] == f"{strategy}-{index}"]
            lines[label] = [each[name] for each, name in zip(truth, active, strict=True)]
        lines["Best model"] = [max(each.values()) for each in truth]
        yield {label: 100 * np.array(line) for label, line in lines.items()}


def print_table(played: list[Scenario], results: list[dict], swaps: list[dict]) -> None:
    print("Mean accuracy on all windows / on those after the first of each phase:\n")
    rows = []
    for index, (scenario, lines) in enumerate(zip(played, results, strict=True)):
        phases = [line.reshape(PHASES, -1) for line in lines.values()]
        made = [swap["stream"] for swap in swaps if swap["state"] in ("active", "rolled_back")]
        counts = " / ".join(str(made.count(f"{each}-{index}")) for each in STRATEGIES.values())
        rows.append(
            [scenario.name, *(f"{p.mean():.1f} / {p[:, 1:].mean():.1f}" for p in phases), counts]
        )
    report.print_table(["Scenario", *results[0], "Swaps, by drift / guarded"], rows)


def plot(played: list[Scenario], results: list[dict]) -> Figure:
    figure, length = Figure((10, 6), layout="constrained"), sum(STEPS)
    for axes, scenario, lines in zip(figure.subplots(2, 2).flat, played, results, strict=True):
        for label, line in lines.items():
            style = ":" if label == "Best model" else "-"
            axes.plot(line, style, label=label, color=report.COLOURS[label])
        for start in range(length, PHASES * length, length):
            axes.axvline(start - 0.5, color="#dddddd", zorder=0)
        centres = length * np.arange(PHASES) + (length - 1) / 2
        axes.set_xticks(centres, [phase.name for phase in scenario.phases])
        axes.set(title=scenario.name, ylabel="Accuracy, %", ylim=(0, 100))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("fashion_mnist", type=Path, help="a folder holding the IDX files")
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the database in")
    parser.add_argument("--plot", type=Path, help="where to write a PNG")
    args = parser.parse_args()
    played = scenarios(images.load(args.images), images.load_fashion_mnist(args.fashion_mnist))
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(args.keep or Path(scratch), played)
        rig.calibrate()
        results = list(curves(rig, played, play(rig, played)))
        print_table(played, results, rig.query("swaps"))
    if args.plot:
        report.save(plot(played, results), args.plot)
    print(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime:.0f} s of the daemon's CPU")


if __name__ == "__main__":
    main()
