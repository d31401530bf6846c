"""`evaluate`: how good a classifier's probabilities are on labelled files."""

import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli.options import CONFIG, ConfigFile, Files, Json, ModelName, StreamName
from monitor.cli.output import Printer, progress_bar
from monitor.domain.errors import UsageError
from monitor.domain.records import Subfolders

PLOTS = Path("evaluation")

_NO_MATPLOTLIB = "plots need matplotlib: pip install 'bn-drift-monitor[plots]'"
_TABLE = {
    "model": "Model",
    "temperature": "Temperature",
    "samples": "Samples",
    "accuracy": "Accuracy",
    "nll": "NLL",
    "brier": "Brier",
    "ece": "ECE",
}


def evaluate(
    files: Files,
    model: ModelName = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help=f"Where to write plots. By default, ./{PLOTS}.")
    ] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Measure accuracy, NLL, Brier score and calibration error on labelled files."""
    from monitor.cli.workbench import workbench
    from monitor.drift.quality import chance_warnings
    from monitor.offline.evaluate import Evaluation

    can_plot = find_spec("matplotlib") is not None
    if plots and not can_plot:
        raise UsageError(f"--plots: {_NO_MATPLOTLIB}")
    with Printer(as_json) as out, workbench(config, stream) as bench:
        scorer = bench.scorer(model)
        bench.warn_if_stale(scorer)
        evaluation = Evaluation(scorer)
        subfolders = bench.stream.scorers.zoo.entries[scorer.model.name].subfolders
        with progress_bar("Evaluating", None) as advance:
            for batch in bench.stream.read_reference(
                files, scorer, subfolders or Subfolders.CLASSES
            ):
                evaluation.add(batch)
                advance(len(batch))
        name, qualities = scorer.model.name, evaluation.finish()
        out.rows(({"model": name, **asdict(quality)} for quality in qualities), _TABLE)
        first = qualities[0]
        for warning in chance_warnings(first.accuracy, evaluation.classes, first.samples):
            print(f"{name}: {warning}", file=sys.stderr)
        if evaluation.skipped:
            print(f"Left out {evaluation.skipped} samples with non-finite output.", file=sys.stderr)
        if len(qualities) == 1:
            out.say("To fit a temperature, run `drift-monitor calibrate` on other labelled files.")
        if not can_plot:
            print(f"No plots were written; {_NO_MATPLOTLIB}", file=sys.stderr)
            return
        from monitor.cli.quality_plots import write_plots

        written = write_plots(plots or PLOTS, name, qualities)
        out.say(f"Wrote {' and '.join(map(str, written))}.")
