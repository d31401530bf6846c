"""`bench`: what a stream's model and settings sustain on this machine."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile, Json, ModelName, StreamName
from monitor.cli.output import Printer, progress_bar

_TABLE = {
    "stage": "Stage",
    "milliseconds": "ms a sample",
    "share": "Of the time",
    "hint": "To shorten it",
}
_HINTS = {
    "decode": "runs beside the others; raw tensors decode faster than images or JSON",
    "score": "drift.first_layers, compute.precision, an ONNX export, a GPU, or the probe",
    "store": "larger windows, or fewer segments",
}


def bench(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Typical records. By default, some of the source's."),
    ] = None,
    seconds: Annotated[float, Option(min=0.1, max=3600, help="How long to measure.")] = 10,
    model: ModelName = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Measure how many samples a second one worker sustains, and where its time goes."""
    from monitor.cli.workbench import workbench
    from monitor.daemon.bench import example_records, time_worker

    with Printer(as_json) as out, workbench(config, stream) as tools:
        scorer = tools.scorer(model)
        name, values = scorer.model.name, example_records(tools.stream, scorer, files or [])
        with progress_bar(f"Timing {name}", None):
            timing = time_worker(tools.stream, name, values, seconds)
        if as_json:
            out.rows([{"stream": tools.stream.name, "model": name, **asdict(timing)}], {})
            return
        rate = timing.samples_per_second
        out.say(
            f"{name}: {rate:,.0f} samples a second, in {timing.records_per_second:,.1f} records"
        )
        rows = (
            {
                "stage": stage,
                "milliseconds": 1000 * share / rate,
                "share": f"{share:.0%}",
                "hint": _HINTS[stage],
            }
            for stage, share in timing.stage_seconds.items()
        )
        out.rows(rows, _TABLE)
