"""The tables of docs/benchmarks/adaptation.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median

OURS = ("inputs", "reference", "labels")
WAYS = ("adabn", "tent", "zoo", *OURS)
HARM = 0.02
COSTLY = 0.15


def tables(rows: Sequence[dict]) -> str:
    groups = defaultdict(list)
    for row in rows:
        for name in _groups(row):
            groups[name].append(row)
    lines = ["| | Cases | Usual | Parent | " + " | ".join(WAYS) + " |", "|---" * 10 + "|"]
    for name, group in sorted(groups.items()):
        means = (f"{100 * fmean(row[key] for row in group):.1f}" for key in ("usual", "parent"))
        cells = name, str(len(group)), *means, *(_gain(group, way) for way in WAYS)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", *(_derived(rows, way) for way in OURS)])


def _groups(row: dict) -> Iterator[str]:
    if row["shift"] == "clean":
        yield f"no shift, {row['mix']} mix"
        return
    name = row["model"] if row["family"] == "imagenet" else row["family"]
    yield f"{name}, {row['mix']} mix"
    if row["family"] == "natural":
        yield f"{name}, {row['mix']} mix, {row['model']} on {row['shift']}"
    if row["family"] == "cifar":
        yield f"{name}, {row['mix']} mix, strength {row['shift'][-1]}"
    if row["usual"] - row["parent"] >= COSTLY:
        yield f"{name}, {row['mix']} mix, costing 15 points or more"


def _gain(rows: Sequence[dict], way: str) -> str:
    """The mean gain in points, with the number of harmful cases."""
    gains = [row[way]["accuracy"] - row["parent"] for row in rows if way in row]
    return f"{100 * fmean(gains):+.1f} ({sum(gain < -HARM for gain in gains)})" if gains else ""


def _derived(rows: Sequence[dict], way: str) -> str:
    made = [row for row in rows if "method" in row.get(way, {})]
    clean = [row for row in rows if row["shift"] == "clean" and way in row]
    harmful = sum(row[way]["accuracy"] - row["parent"] < -HARM for row in made)
    passes = defaultdict(list)
    for row in made:
        if row["device"] == "cpu":  # a GPU's passes take no CPU time
            passes[row["model"]].append(row[way]["passes"])
    return (
        f"{way}: {len(made)} derived, {harmful} harmful; "
        f"{sum(row in made for row in clean)} of {len(clean)} clean windows adapted"
        + "".join(f"; {model}, {median(each):.0f} passes" for model, each in passes.items())
    )
