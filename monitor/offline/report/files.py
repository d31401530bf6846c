"""The report of some files."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from monitor.domain.errors import UsageError
from monitor.domain.signals import Scores
from monitor.examples.display import show
from monitor.examples.survey import class_names
from monitor.offline.explain import FilesDiagnosed
from monitor.offline.gate import gated_rules, judge
from monitor.offline.report.charts import ChartPoint, chart, signals_for
from monitor.offline.report.page import Exhibit, ReportPage, ReportTable
from monitor.runtime.stream import Stream

_NAMED = 5
_ROWS = 100
_NO_BASELINE = (
    "The model has no baseline, so what changed is not known: run `drift-monitor calibrate`."
)


def files_report(
    stream: Stream,
    model: str,
    paths: Sequence[Path],
    windows: Sequence[tuple[int, Scores]],
    found: FilesDiagnosed | None,
    with_examples: bool,
    now: datetime,
) -> ReportPage:
    """`found` is None for a model without a baseline."""
    rules, more = stream.settings.built_rules, len(paths[_NAMED:])
    page = ReportPage(f"Files scored as {stream.name}", now, lead=_NO_BASELINE)
    page.facts = {
        "Files": ", ".join(map(str, paths[:_NAMED])) + f" and {more:,} more" * bool(more),
        "Samples": sum(samples for samples, _ in windows),
        "Model": model,
        "Rules": _verdict(stream, windows, found is not None),
    }
    if found:
        page.diagnosis = found.diagnosis
        page.exhibits = {"Most shifted": _exhibits(stream, model, found)} if with_examples else {}
    for signal in signals_for(rules) if len(windows) > 1 else ():
        values = enumerate(scores.value(signal) for _, scores in windows)
        last = len(windows) - 1
        if points := [ChartPoint(at / last, v, v, v) for at, v in values if v is not None]:
            page.charts.append(chart(signal, points, ("window 1", f"window {last + 1}"), rules))
    keys = ("adjusted_drift", "p_value", "estimated_accuracy", "accuracy")
    rows = [
        (number, samples, scores.drift, *map(scores.signals.get, keys))
        for number, (samples, scores) in enumerate(windows[:_ROWS], 1)
    ]
    headings = ("Window", "Samples", "Drift", "Adjusted", "p-value", "Est. accuracy", "Accuracy")
    page.tables.append(ReportTable("Windows", headings, rows, len(windows[_ROWS:])))
    return page


def _verdict(stream: Stream, windows: Sequence[tuple[int, Scores]], has_baseline: bool) -> str:
    settings = stream.settings
    try:
        rules = gated_rules(settings.built_rules, has_baseline)
        result = judge(rules, windows, settings.window.policy.min_samples)
    except UsageError as error:
        return f"not judged: {str(error).removeprefix('--gate: ')}"
    unjudged = (f"{name} has no value to judge" for name in result.unjudged)
    return "; ".join([*(result.fired or ["none would fire"]), *unjudged])


def _exhibits(stream: Stream, model: str, found: FilesDiagnosed) -> list[Exhibit]:
    shown = show(found.examples, stream.decoding, stream.scorers.zoo.entries.get(model))
    exhibits = []
    for each, example in zip(shown, found.diagnosis["examples"], strict=True):
        label = example["prediction"]
        name = None if label is None else class_names(stream, model, label + 1)[label]
        source = f"{example['file']}, sample {example['row']}"
        exhibits.append(Exhibit(each, name, example["confidence"], source))
    return exhibits
