"""What each step and constant of the soft labels, the rehearsal and selection is worth.

python -m benchmarks.selection.ablations DATA

These decide the method, so they run on the models and shifts that it is chosen on.
"""

import argparse
import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from benchmarks.common import zoo
from benchmarks.common.corruptions import STRENGTHS, corrupt
from benchmarks.common.images import Images
from benchmarks.selection import picks, report, rig
from benchmarks.tasks import cifar, tasks
from benchmarks.tasks.passes import scorers_for
from benchmarks.tasks.task import IMAGE_KINDS, MIXES, Shift, Task, corruptions
from monitor.baseline import labelled
from monitor.baseline.rehearsal import fit
from monitor.cli.commands.start import STARTER
from monitor.demo import data as demo
from monitor.domain.records import Batch
from monitor.scoring.calibration import calibrate
from monitor.scoring.comparing import estimation, gains, judges, ranking
from monitor.scoring.comparing.model_pass import Inputs, run_model
from monitor.selection import soft_labels
from monitor.selection.choice import SelectionPolicy

FAMILIES = ("cifar", "table")
Patch = tuple[object, str, object]


def _read_once(panel, batches, usual, start):
    opinions = judges._ask(dict.fromkeys(panel, start), batches, judges._EARLY_LAYERS)
    return judges._presuming(usual, opinions)


def _distrusting(panel, batches):
    panel = [replace(j, familiarity=replace(j.familiarity, trust=0.0)) for j in panel]
    return judges.soft_labels(panel, batches)


def _always(value: object) -> Callable[..., object]:
    return lambda *_: value


SOFT_LABELS: dict[str, list[Patch]] = {
    "Nothing": [],
    "The second reading": [(judges, "_read_changed", _always({}))],
    "Its second pass": [(judges, "_read_changed", _read_once)],
    "Its bound on layers": [(judges, "_EARLY_LAYERS", 1.0)],
    "Skipping it when no change is suggested": [(judges, "_WORTH_READING", -1)],
    "Belief from straying predictions": [(judges, "belief_in_change", _always(0.0))],
    "Belief from a surer model": [(judges, "belief_in_surer", _always(0.0))],
    "Belief from the moments": [
        (each, "soft_labels", _distrusting) for each in (estimation, gains)
    ],
    "The bound on belief": [(judges, "credibility", _always(1.0))],
    "Distance in that bound": [(soft_labels, "_ASSURANCE_PER_DEVIATION", 0)],
    "The cap on the mix's prior": [(soft_labels, "_SKEW", math.inf)],
    "Rescaling to the usual mix": [(judges, "rescaled", lambda probs, _: probs)],
}
CALIBRATION: dict[str, list[Patch]] = {
    "The temperature": [(labelled, "_temperature", _always(1.0))],
    "Class offsets": [(labelled, "_offsets", lambda logits, _: np.zeros(logits.shape[1]))],
    "The pull to equal weights": [(fit, "_PULL", 1e-6)],
    "The check for a collapse": [(fit, "_COLLAPSING", (1, 2))],
    "Error for accuracy lost": [(fit, "_ERROR_PER_POINT_LOST", 0)],
    "Error for readings that differ": [(fit, "_ERROR_PER_POINT_APART", 0)],
    "Error for distance": [(fit, "_ERROR_PER_DEVIATION", 0)],
    "The allowance for unrehearsed shifts": [(fit, "_UNREHEARSED", 1)],
}
SELECTION: dict[str, list[Patch]] = {
    "Two of the four judges": [(gains, "JUDGES", 2)],
    "Choosing judges by nearness": [(gains, "_ACCURACY_PER_DEVIATION", 0)],
    "Weighing judges by nearness": [(judges, "_LOSS_PER_DEVIATION", 0)],
    "Fitted weights for judges": [(judges, "pooled", lambda each, _: np.mean(each, axis=0))],
    "Dropping judges that disagree": [(soft_labels, "_CONCURRING", 0)],
    "Suspecting a rival of collapse": [(gains, "_FAR", math.inf)],
    "Clearing a rival near its data": [(gains, "_FAR", 0)],
}


def collapsing() -> Task:
    """The example network, under shifts so harsh that it often answers one class."""
    reference, pool = (Images(x.inputs, x.labels) for x in (demo.reference(), demo.held_out()))
    shifts = corruptions(pool, ("contrast", "blur", "posterise", "shear"), (5,))
    shifts["negative"] = Shift(pool, lambda x, rng: 255 - x)
    entry = {"factory": "monitor.demo.nets:build", "preprocess": {"mean": 0.29, "std": 0.35}}
    entry["weights"] = str(STARTER / "zoo" / "day.safetensors")
    return Task("collapsing", "day", entry, reference, shifts, repeats=3)


class Estimates:
    def __init__(self, own: list[Task]) -> None:
        self._tasks = [(t, scorers_for(t.manifest()).get(t.name), list(t.cases())) for t in own]

    def cell(self) -> str:
        """The error with each mix; the intervals that hold, and their half-width."""
        rows = []
        for task, scorer, cases in self._tasks:
            baseline = calibrate(scorer, [Batch(task.reference.inputs, task.reference.labels)])
            for _, mix, window in cases:
                judged = estimation.judge_itself(scorer, baseline, Inputs([Batch(window.inputs)]))
                rows.append((mix, fmean(judged.predictions == window.labels), judged.estimate))
        errors = (fmean(abs(e.value - t) for m, t, e in rows if m == mix) for mix in MIXES)
        held = fmean(e.low <= truth <= e.high for _, truth, e in rows)
        half = 50 * fmean(e.high - e.low for *_, e in rows)
        return " / ".join(f"{100 * each:.1f}" for each in errors) + f", {held:.0%} ±{half:.0f}"


class Picks:
    """The zoo's plain passes are made once, since nothing that is ablated here changes them."""

    def __init__(self, seeded: cifar.SeededZoo) -> None:
        plain = rig.scorers_for(seeded.manifest(), {n: seeded.reference(n) for n in zoo.RECIPES})
        self._scorers = replace(scorers_for(seeded.manifest()), baselines=plain.baselines)
        pool, rng, self._cases = seeded.shifts()["clean"].pool, np.random.default_rng(1), []
        kinds = dict.fromkeys((*picks.TUNING_KINDS, *IMAGE_KINDS["choose"]))
        for skew, kind, strength in itertools.product(picks.MIXES.values(), kinds, STRENGTHS):
            window = pool.draw(picks.WINDOW, rng, skew)
            batches = [Batch(corrupt(window.inputs, kind, strength, rng))]
            passes = {n: run_model(plain, n, Inputs(batches)) for n in zoo.RECIPES}
            self._cases.append((skew, batches, window.labels, passes))

    def cell(self) -> str:
        """The points lost with each mix, and the harmful picks."""
        lost, harmful = {skew: [] for skew in picks.MIXES.values()}, 0
        for active, (skew, batches, labels, passes) in zip(itertools.cycle(zoo.CLEAN), self._cases):
            with patch.object(ranking, "run_model_on_each", lambda _, n, __, p=passes: [p[n]]):
                choice = ranking.rank(self._scorers, active, batches, SelectionPolicy()).choice
            truth = {name: fmean(each.predictions == labels) for name, each in passes.items()}
            lost[skew].append(max(truth.values()) - truth[choice])
            harmful += truth[choice] < truth[active] - picks.HARM
        return " / ".join(f"{100 * fmean(each):.2f}" for each in lost.values()) + f" ({harmful})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder holding the data sets")
    data = parser.parse_args().data
    estimates = [Estimates(list(tasks(data, "choose", [family]))) for family in FAMILIES]
    estimates.append(Estimates([collapsing()]))
    zoo_picks, rows = Picks(cifar.zoos(data, "choose")[0]), []
    for name, patches in (SOFT_LABELS | CALIBRATION | SELECTION).items():
        with ExitStack() as stack:
            for each in patches:
                stack.enter_context(patch.object(*each))
            cells = ["" if name in SELECTION else each.cell() for each in estimates]
            rows.append([name, *cells, "" if name in CALIBRATION else zoo_picks.cell()])
        print(*rows[-1], sep="; ", flush=True)
    report.print_table(["Without", "CIFAR-10", "Tables", "Collapses", "Picks"], rows)


if __name__ == "__main__":
    main()
