"""The accuracy estimate beside its peers, its ablations, and the detection of harmful shifts.

python -m benchmarks.selection.estimates DATA [FAMILY[:MODELS]...]
"""

import argparse
import itertools
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from benchmarks.alarms.rig import joined
from benchmarks.common.corruptions import shuffled_tiles, upside_down
from benchmarks.common.images import CACHE
from benchmarks.selection import peers, report
from benchmarks.tasks import FAMILIES, tasks
from benchmarks.tasks.passes import scorers_for
from benchmarks.tasks.task import MIXES, Case, Task
from monitor.baseline.baseline import Baseline
from monitor.domain.moments import Measurement
from monitor.domain.records import Batch
from monitor.scoring.calibration import calibrate
from monitor.scoring.comparing.estimation import SelfJudged, judge_itself
from monitor.scoring.comparing.model_pass import Inputs
from monitor.scoring.groups import measured
from monitor.scoring.scorer import Scorer
from monitor.selection.accuracy import Estimate
from monitor.selection.few_labels import Labelled, combine

LABELS, LABEL_DRAWS, DRAWS = 32, 20, 100
HARM, ALARM = 0.1, 0.01
Row = dict[str, object]


def run(task: Task) -> list[Row]:
    scorer, moments = scorers_for(task.manifest()).get(task.name), [time.process_time()]

    def timed(windows: Sequence[list[Batch]]) -> Sequence[list[Batch]]:
        moments.append(time.process_time())
        return windows

    reference = [Batch(task.reference.inputs, task.reference.labels)]
    baseline = calibrate(scorer, reference, timed)
    ratio = (time.process_time() - moments[0]) / (moments[-1] - moments[0])
    print(task.name, f"{baseline.accuracy:.0%}", baseline.skill.rehearsal, end=" ")
    print(f"calibration takes {ratio:.1f} times as long, if no pass was cached", flush=True)
    log_probs = np.concatenate([each.log_probs for _, each in measured(scorer, reference)])
    others = peers.Peers(log_probs, task.reference.labels, baseline.temperature)
    rows = [row for case in task.cases() for row in _judge(scorer, baseline, others, case)]
    if task.family in ("cifar", "imagenet"):
        rows += _rearranged(task, scorer, baseline)
    return [row | {"family": task.family} for row in rows]


def _judge(scorer: Scorer, baseline: Baseline, others: peers.Peers, case: Case) -> Iterator[Row]:
    batches = [Batch(case.window.inputs)]
    judged, seen = (
        judge_itself(scorer, baseline, Inputs(batches)),
        joined([*scorer.measure(batches)]),
    )
    right = judged.predictions == case.window.labels
    where = {"shift": case.shift, "mix": case.mix, "truth": right.mean()}
    for method, value in others.estimates(seen.log_probs).items():
        yield where | {"method": method, "estimate": Estimate(value, np.nan, np.nan)}
    for method, estimate in _variants(judged).items():
        yield where | {"method": method, "estimate": estimate}
    rng = np.random.default_rng(0)
    for _ in range(LABEL_DRAWS):
        shown = int(rng.choice(right, LABELS, replace=False).sum())
        own = Estimate(shown / LABELS, *binomtest(shown, LABELS).proportion_ci(0.9, "wilson"))
        combined = combine(judged.estimate, Labelled(shown, LABELS), len(right))
        yield where | {"method": f"{LABELS} labels alone", "estimate": own}
        yield where | {"method": f"Ours with {LABELS} labels", "estimate": combined}
    if baseline.class_accuracy[case.window.labels].mean() - right.mean() >= HARM:
        yield _tested(baseline, seen[:128], "Costs 10 points or more")
    if case.shift.endswith("-1"):
        for start in range(0, len(seen), 32):
            yield _tested(baseline, seen[start : start + 32], "Mild, 32 samples")


def _variants(judged: SelfJudged) -> dict[str, Estimate]:
    fit, readings = judged.skill.rehearsal, judged.readings
    unrehearsed = judged._replace(skill=replace(judged.skill, rehearsal=None))
    return {
        "Ours": judged.estimate,
        "No rehearsal: soft labels alone": unrehearsed.estimate,
        "Equal weights": Estimate.around(*replace(fit, weight=0.5).estimate(readings)),
        "No stretch": Estimate.around(*replace(fit, stretch=1.0).estimate(readings)),
        "No check for collapse": Estimate.around(*fit.estimate(readings._replace(crowded=0))),
    }


def _rearranged(task: Task, scorer: Scorer, baseline: Baseline) -> Iterator[Row]:
    """Windows of 128, which overlap: they are drawn from at most 2,500 images, or 256 changed."""
    pool, rng = task.shifts["clean"].pool.inputs[:2_500], np.random.default_rng(0)
    kinds = {"Clean": pool, "Upside down": upside_down(pool[:256])}
    for kind, inputs in (kinds | {"Shuffled tiles": shuffled_tiles(pool[:256])}).items():
        seen = joined([each for _, each in measured(scorer, [Batch(inputs)])])
        for _ in range(DRAWS):
            yield _tested(baseline, seen[rng.choice(len(seen), 128, replace=False)], kind)


def _tested(baseline: Baseline, window: Measurement, kind: str) -> Row:
    tally = baseline.prepare(window).tally()
    keys = {baseline._key(name) for name in baseline.response_tests.by_name}
    plain = replace(tally, totals={k: v for k, v in tally.totals.items() if k not in keys})
    return {"kind": kind, "without": baseline.assess(plain)["p_value"], **baseline.assess(tally)}


def print_tables(rows: Sequence[Row]) -> None:
    families = list(dict.fromkeys(row["family"] for row in rows))

    def table(title: str, key: str, cell: Callable[[list[Row]], str]) -> None:
        lines = []
        for name in dict.fromkeys(row[key] for row in rows if key in row):
            own = [[r for r in rows if (r.get(key), r["family"]) == (name, f)] for f in families]
            lines.append([name, *(cell(some) if some else "" for some in own)])
        report.print_table([title, *families], lines)

    def error(some: list[Row]) -> str:
        by_mix = ([r for r in some if r["mix"] == mix] for mix in MIXES)
        errors = (fmean(abs(r["estimate"].value - r["truth"]) for r in own) for own in by_mix)
        return " / ".join(f"{100 * each:.1f}" for each in errors)

    def interval(some: list[Row]) -> str:
        held = fmean(r["estimate"].low <= r["truth"] <= r["estimate"].high for r in some)
        half = fmean(r["estimate"].high - r["estimate"].low for r in some) / 2
        return "" if np.isnan(half) else f"{held:.0%}, ±{100 * half:.1f} ({len(some)})"

    def flagged(some: list[Row]) -> str:
        shares = (fmean(r[key] < ALARM for r in some) for key in ("p_value", "without"))
        return " / ".join(f"{share:.0%}" for share in shares) + f" ({len(some)})"

    table("Error, stable / skewed", "method", error)
    table("Intervals that hold, half-width", "method", interval)
    table("p < 0.01, with / without responses", "kind", flagged)
    for signal in ("effect_size", "class_mix_change"):
        table(f"Mean {signal}", "kind", lambda some, s=signal: f"{fmean(r[s] for r in some):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder holding the data sets")
    parser.add_argument("families", nargs="*", default=FAMILIES, help="such as cifar or cifar:3")
    parser.add_argument("--role", choices=("choose", "report"), default="report")
    parser.add_argument("--resume", action="store_true", help="reuse finished models' results")
    args = parser.parse_args()
    rows, folder = [], CACHE / "estimates"
    folder.mkdir(parents=True, exist_ok=True)
    for family, _, count in (each.partition(":") for each in args.families):
        for task in itertools.islice(
            tasks(args.data, args.role, [family]), int(count or 0) or None
        ):
            path = folder / task.name
            if not (args.resume and path.exists()):
                path.write_bytes(pickle.dumps(run(task)))
            rows += pickle.loads(path.read_bytes())
    print_tables(rows)


if __name__ == "__main__":
    main()
