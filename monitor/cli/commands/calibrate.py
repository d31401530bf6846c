"""`calibrate`: learn a baseline from known-good data."""

import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, confirm

from monitor.cli.options import CONFIG, ConfigFile, Json, ModelName, Since, StreamName, Until
from monitor.cli.output import Printer, progress_bar
from monitor.cli.times import parse_range
from monitor.domain.errors import BadRecord, UsageError
from monitor.domain.records import Subfolders

if TYPE_CHECKING:
    from monitor.baseline.rehearsal.windows import RehearsalWindows
    from monitor.cli.workbench import Workbench
    from monitor.domain.records import Batch
    from monitor.runtime.stream import Stream
    from monitor.scoring.scorer import Scorer

_TABLE = {
    "model": "Model",
    "segment": "Segment",
    "samples": "Samples",
    "classes": "Classes",
    "accuracy": "Accuracy",
    "temperature": "Temperature",
}


def calibrate(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="By default, the manifest entry's reference."),
    ] = None,
    model: ModelName = None,
    every_model: Annotated[bool, Option("--all", help="Each model that has a reference.")] = False,
    segment: Annotated[str, Option(help="Give this segment a baseline of its own.")] = "",
    subfolders: Annotated[
        Subfolders | None, Option(help="What a folder's folders are, if their names do not say.")
    ] = None,
    since: Since = None,
    until: Until = None,
    yes: Annotated[
        bool, Option("--yes", help="Go ahead even if an alert fired in that time range.")
    ] = False,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Store a model's baseline, from known-good files or a time range of the source."""
    from monitor.cli.workbench import workbench

    start, end = parse_range(since, until)
    if sum(map(bool, (files, start or end, every_model))) > 1 or (every_model and model):
        raise UsageError("give one of FILE..., --since and --until, or --all without --model")
    with Printer(as_json) as out, workbench(config, stream, create=True) as bench:
        entries = bench.stream.scorers.zoo.entries
        names = [name for name in entries if entries[name].reference] if every_model else [model]
        if not names:
            raise UsageError("--all: no entry of the manifest has a `reference`")
        rows = []
        if (start or end) and not yes:
            _confirm_range(bench, segment, start, end)
        for name in names:
            scorer = bench.scorer(name)
            if start or end:
                batches = _from_source(bench.stream, start, end, segment)
            elif paths := files or entries[scorer.model.name].reference:
                batches = bench.stream.read_reference(paths, scorer, subfolders)
            else:
                raise UsageError(
                    f"name known-good files or --since, or give {scorer.model.name} a `reference`"
                )
            rows.append(_learn(bench, scorer, batches, segment))
        out.rows(rows, _TABLE)
        out.say("`drift-monitor baselines` lists earlier baselines, and restores one.")
        for row in rows:
            for advice in row["advice"]:
                print(f"{row['model']}: {advice}")


def _confirm_range(
    bench: "Workbench", segment: str, since: datetime | None, until: datetime | None
) -> None:
    from monitor.controller.upkeep.calibration import alerts_during

    if not (found := alerts_during(bench.database, bench.stream, segment, since, until)):
        return
    others = f", with {len(found) - 1:,} more after it" if len(found) > 1 else ""
    warning = (
        f"{found[0].rule} raised alert {found[0].id} at {found[0].time:%F %R} UTC{others}, and the "
        "range holds its records. A baseline learned from them takes that shift for normal."
    )
    if not sys.stdin.isatty():
        raise UsageError(f"{warning} Choose another range, or add --yes if it is the new normal")
    if not confirm(f"{warning}\nIs it the new normal?", err=True):
        raise UsageError("nothing was changed; choose a range of known-good records")


def _learn(
    bench: "Workbench", scorer: "Scorer", batches: "Iterable[Batch]", segment: str
) -> dict[str, Any]:
    from monitor.controller.upkeep.calibration import advise, store_baseline
    from monitor.runtime.clock import utc_now

    def rehearsed(windows: "RehearsalWindows") -> "Iterator[list[Batch]]":
        with progress_bar(f"Rehearsing shifts on {scorer.model.name}", len(windows)) as advance:
            for window in windows:
                yield window
                advance(1)

    with closing(_counted(batches, f"Calibrating {scorer.model.name}")) as counted:
        baseline = store_baseline(
            bench.database, bench.stream, scorer, counted, utc_now(), segment, rehearsed
        )
    return {
        "stream": bench.stream.name,
        "model": scorer.model.name,
        "model_version": scorer.model.version,
        "segment": segment,
        "samples": baseline.samples,
        "labelled": baseline.labelled,
        "classes": None if baseline.mix is None else len(baseline.mix),
        "accuracy": baseline.accuracy,
        "temperature": baseline.temperature if baseline.labelled else None,
        "advice": advise(bench.database, bench.stream, baseline),
    }


def _counted(batches: "Iterable[Batch]", what: str) -> "Generator[Batch, None, None]":
    with progress_bar(what, None) as advance:
        for batch in batches:
            yield batch
            advance(len(batch))


def _from_source(
    stream: "Stream", since: datetime | None, until: datetime | None, segment: str
) -> "Iterator[Batch]":
    """Records that do not decode are passed over, as the daemon passed them over."""
    with closing(stream.open_archive()) as archive:
        for record in archive.between(since, until):
            with suppress(BadRecord):
                batch = stream.decoder.decode(record)
                for run in batch.sorted_by_segment().runs() if batch else ():
                    if segment in ("", run.segment):
                        yield replace(run, probed=None)
