"""How good single picks are, on shifts that no constant was tuned on.

python -m benchmarks.selection.picks IMAGE_FOLDER
"""

import argparse
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import images, zoo
from benchmarks.common.corruptions import KINDS, STRENGTHS, corrupt
from benchmarks.selection import report, rig
from benchmarks.tasks.cifar import SEEDS
from monitor.domain.moments import Measurement
from monitor.domain.records import Batch
from monitor.scoring.comparing.ranking import rank
from monitor.scoring.scorer import Scorer, Scorers
from monitor.selection.choice import SelectionPolicy, by_drift

TUNING_KINDS = ("noise", "blur", "contrast", "tint", "pixelate", "occlusion")
HELD_OUT_KINDS = tuple(kind for kind in KINDS if kind not in TUNING_KINDS)
MIXES = {"Stable class mix": None, "Dirichlet(0.2)": 0.2}
WINDOW = 256
HARM = 0.02


@dataclass(frozen=True)
class Pick:
    mix: str
    kind: str
    active: str
    truth: dict[str, float]  # each model's accuracy on the window
    choices: dict[str, list[str]]  # by rule, the models that it picks with equal chance

    def lost(self, rule: str) -> float:
        return max(self.truth.values()) - fmean(self.truth[name] for name in self.choices[rule])

    def harm(self, rule: str) -> float:
        limit = self.truth[self.active] - HARM
        return fmean(self.truth[name] < limit for name in self.choices[rule])


@dataclass(frozen=True)
class WatchedScorers(Scorers):
    """Notes each model's latest predictions, so that the truth takes no further pass."""

    predictions: dict[str, np.ndarray] = field(default_factory=dict)

    def candidate(self, name: str) -> Scorer:
        scorer = super().candidate(name)
        measure = scorer.measure

        def watch(batches: Sequence[Batch]) -> Iterator[Measurement]:
            parts = list(measure(batches))
            self.predictions[name] = np.concatenate([p.log_probs.argmax(axis=1) for p in parts])
            return iter(parts)

        scorer.measure = watch
        return scorer


def make_picks(data: images.Splits, kinds: Sequence[str], count: int) -> Iterator[Pick]:
    references = {
        name: zoo.reference(data, recipe, rig.REFERENCE_SAMPLES)
        for name, recipe in zoo.RECIPES.items()
    }
    plain = rig.scorers_for(zoo.manifest(data), references)
    scorers = WatchedScorers(plain.zoo, baselines=plain.baselines)
    pool, rng = data.test[len(data.test) // 2 :], np.random.default_rng(data.seed)
    policy = SelectionPolicy()
    cases = itertools.cycle(itertools.product(zoo.CLEAN, MIXES, kinds, STRENGTHS))
    for active, mix, kind, strength in itertools.islice(cases, count):
        window = pool.draw(WINDOW, rng, MIXES[mix])
        batches = [Batch(corrupt(window.inputs, kind, strength, rng))]
        decision = rank(scorers, active, batches, policy)

        choices = {
            "Never swap": [active],
            "Random choice": list(zoo.RECIPES),
            "Lowest drift": [decision.candidates[0].name],
            "Lowest drift, floor and minimum gain": [
                by_drift(active, decision.candidates, policy).choice
            ],
            "Guarded": [decision.choice],
        }
        truth = {name: fmean(p == window.labels) for name, p in scorers.predictions.items()}
        yield Pick(mix, kind, active, truth, choices)


def print_tables(picks: Sequence[Pick]) -> None:
    columns = {mix: [pick for pick in picks if pick.mix == mix] for mix in MIXES}

    def outcome(some: Sequence[Pick], rule: str) -> str:
        lost = [100 * pick.lost(rule) for pick in some]
        return f"{fmean(lost):.2f} / {max(lost):.0f} / {fmean(p.harm(rule) for p in some):.1%}"

    print(f"{len(picks)} picks. Points lost, mean / worst, and the share of harmful picks:\n")
    report.print_table(
        ["Rule", *MIXES],
        [[rule, *(outcome(some, rule) for some in columns.values())] for rule in picks[0].choices],
    )
    report.print_table(
        ["Shift", "Specialist", *report.RULES],
        [
            [
                kind,
                "yes" if kind in zoo.SPECIALISTS else "no",
                *(f"{100 * fmean(pick.lost(rule) for pick in some):.1f}" for rule in report.RULES),
            ]
            for kind in dict.fromkeys(pick.kind for pick in picks)
            if (some := [pick for pick in picks if pick.kind == kind])
        ],
    )


def plot(picks: Sequence[Pick]) -> Figure:
    figure = Figure((6, 3.8), layout="constrained")
    losses = figure.subplots()
    for rule in report.RULES:
        lost = [100 * pick.lost(rule) for pick in picks]
        losses.ecdf(lost, complementary=True, label=rule, color=report.COLOURS[rule])
    losses.set(xlabel="Points lost against the best model", ylabel="Share of picks that lose more")
    losses.set(yscale="log", ylim=(1 / len(picks), 1))
    losses.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("--idx", action="store_true", help="it holds Fashion-MNIST's IDX files")
    parser.add_argument("--tuning", action="store_true", help="use the shifts that were tuned on")
    parser.add_argument("--picks", type=int, default=240, help="of each zoo: every case once")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS["report"], help="a zoo each")
    parser.add_argument("--plot", type=Path, help="where to write a PNG")
    args = parser.parse_args()
    data = images.load_fashion_mnist(args.images) if args.idx else images.load(args.images)
    picks, kinds = [], TUNING_KINDS if args.tuning else HELD_OUT_KINDS
    for seed in args.seeds:
        picks += (own := list(make_picks(data.reseeded(seed), kinds, args.picks)))
        lost = (fmean(p.lost("Guarded") for p in own if p.mix == mix) for mix in MIXES)
        print(f"Zoo {seed} loses", " / ".join(f"{100 * each:.2f}" for each in lost), flush=True)
    print_tables(picks)
    if args.plot:
        report.save(plot(picks), args.plot)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
