"""`score` and `rank`: models on files. Neither stores anything."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from monitor.cli.options import CONFIG, ConfigFile, Files, Json, ModelName, OutputFormat, StreamName
from monitor.cli.output import Printer, progress_bar
from monitor.domain.errors import UsageError
from monitor.domain.signals import Metric

if TYPE_CHECKING:
    from monitor.cli.workbench import Workbench
    from monitor.domain.records import Batch

_WOULD_FIRE = 3  # 1 and 2 are failures of the command itself
_FINE_TUNING_SAMPLES = 16_384
_CANDIDATE_TABLE = {
    "name": "Model",
    "drift": "Drift",
    "adjusted_drift": "Adjusted",
    "estimated_accuracy": "Est. accuracy",
    "leep": "LEEP",
    "excluded": "Not eligible",
}


class Criterion(StrEnum):
    DRIFT = "drift"
    LEEP = "leep"


def score(
    files: Files,
    model: ModelName = None,
    metric: Annotated[Metric | None, Option(help="Instead of drift.metric.")] = None,
    rank_ratio: Annotated[float | None, Option(help="Instead of drift.rank_ratio.")] = None,
    window: Annotated[int | None, Option(min=1, help="Instead of window.samples.")] = None,
    segment: Annotated[str, Option(help="Use this segment's model and baseline.")] = "",
    gate: Annotated[
        bool, Option("--gate", help="Exit with 3 if one of the stream's rules would fire.")
    ] = False,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Score files as one sequence, a line per window. Higher means more shift."""
    from monitor.cli.rows import SCORE_TABLE, score_row
    from monitor.cli.workbench import workbench
    from monitor.offline.gate import gated_rules, judge
    from monitor.offline.score import score_sequence

    if rank_ratio is not None and not 0 < rank_ratio <= 1:
        raise UsageError("--rank-ratio: use more than 0 and at most 1")
    with (
        Printer(as_json) as out,
        workbench(config, stream, metric=metric, rank_ratio=rank_ratio) as bench,
    ):
        scorer, settings = bench.scorer(model, segment), bench.stream.settings
        bench.warn_if_stale(scorer)
        estimate_on = settings.estimate.max_samples if settings.estimate.enabled else 0
        rules = gated_rules(settings.built_rules, bool(scorer.baseline(segment))) if gate else []
        with bench.reading("Scoring", files) as batches:
            size = window or settings.window.samples
            windows = score_sequence(scorer, batches, size, segment, estimate_on)
            windows, judged = tee(windows) if gate else (windows, iter(()))
            rows = (score_row(*each) for each in windows)
            # A table would be drawn over the progress bar.
            if as_json:
                out.rows(rows, SCORE_TABLE)
            rest = list(rows)
        out.rows(rest, SCORE_TABLE)
    if gate:
        least = (size + 1) // 2 if window else settings.window.policy.min_samples
        result = judge(rules, list(judged), least)
        unjudged = (f"{name} has no value to judge in these files." for name in result.unjudged)
        print(*(result.fired or ["No rule would fire."]), *unjudged, sep="\n", file=sys.stderr)
        if result.fired:
            raise Exit(_WOULD_FIRE)


def rank(
    files: Files,
    fine_tune: Annotated[
        Criterion | None,
        Option(help="Order the zoo as starting points for this data, whatever their classes."),
    ] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Show what selection would do on each file, or folder, if a rule had just fired."""
    from monitor.cli.workbench import workbench
    from monitor.sources.files import expand

    with Printer(as_json) as out, workbench(config, stream) as bench:
        expand(files)
        for path in files:
            row = _order(bench, path, fine_tune) if fine_tune else _select(bench, path)
            if out.style is OutputFormat.JSON:
                out.rows([{"file": str(path), **row}], {})
            else:
                out.say(f"{path}: {row['choice']}\n{row['reason']}")
                out.rows(row["models"], _CANDIDATE_TABLE)


def _select(bench: "Workbench", path: Path) -> dict[str, Any]:
    from monitor.controller.tasks.comparison import rank_inputs
    from monitor.runtime.clock import utc_now
    from monitor.scoring.comparing.ranking import Part
    from monitor.store.zoo import quarantines

    stream, active = bench.stream, bench.scorer(None)
    batches = _sample(bench, path, stream.settings.swap.max_samples)
    # Selection would take a refusal by the active model for an unknown score.
    list(active.measure([batch[:1] for batch in batches[:1]]))
    with bench.database.read() as tx:
        quarantined = quarantines.of_stream(tx, stream.name, utc_now())
    with progress_bar("Scoring the zoo", len(stream.scorers.zoo.entries)) as advance:
        decision = rank_inputs(
            stream,
            bench.active,
            [Part(1.0, batches)],
            quarantined,
            on_progress=lambda _: advance(1),
        )
    return {
        "choice": decision.choice,
        "outcome": decision.outcome,
        "strategy": decision.strategy,
        "reason": decision.reason,
        "samples": sum(map(len, batches)),
        "models": [asdict(candidate) for candidate in decision.candidates],
    }


def _order(bench: "Workbench", path: Path, by: Criterion) -> dict[str, Any]:
    from monitor.offline.fine_tuning import order_for_fine_tuning

    scorers = bench.stream.scorers
    batches = _sample(bench, path, _FINE_TUNING_SAMPLES, by_class=by is Criterion.LEEP)
    with progress_bar("Scoring the zoo", len(scorers.zoo.entries)) as advance:
        sources = order_for_fine_tuning(scorers, batches, by.value, lambda _: advance(1))
    measure = "the highest LEEP" if by is Criterion.LEEP else "the lowest drift"
    if sources[0].excluded:
        raise UsageError(
            f"{path}: no model can be ranked; {sources[0].name}: {sources[0].excluded}"
        )
    return {
        "choice": sources[0].name,
        "reason": f"{sources[0].name} has {measure}",
        "samples": sum(map(len, batches)),
        "models": [asdict(source) for source in sources],
    }


def _sample(bench: "Workbench", path: Path, most: int, by_class: bool = False) -> "Sequence[Batch]":
    from monitor.offline.sampling import spread_sample
    from monitor.sources.files import read_files
    from monitor.sources.labelled import listed_classes, read_labelled_folder, subfolders

    settings = bench.stream.decoding
    has_classes = (
        by_class and path.is_dir() and bool(subfolders(path) or listed_classes(path, settings))
    )
    found = read_labelled_folder(path, settings) if has_classes else read_files([path], settings)
    return spread_sample((batch for _, batch in found), most)
