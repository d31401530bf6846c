"""The list of commands, and how their failures reach the user."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from monitor.cli.commands import (
    actions,
    adapt,
    baselines,
    bench,
    calibrate,
    check,
    evaluate,
    explain,
    instrument,
    labels,
    queries,
    run,
    score,
    send,
    start,
)
from monitor.domain.errors import MonitorError, UsageError
from monitor.telemetry.logs import configure_logs

app = typer.Typer(
    help="Notice when a model's inputs drift, without labels, and swap in the model that fits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Set up": [
        start.init,
        check.check,
        calibrate.calibrate,
        baselines.baselines,
        bench.bench,
        instrument.instrument,
        start.demo,
    ],
    "Run": [run.run, run.reload, send.send, send.notify_test, run.backup],
    "Work on files": [score.score, score.rank, adapt.adapt, evaluate.evaluate],
    "Look": [
        queries.status,
        queries.history,
        queries.alerts,
        explain.explain,
        explain.report,
        queries.silences,
        queries.swaps,
        queries.rejections,
        queries.replay,
    ],
    "Label": [labels.export, labels.label],
    "Step in": [
        actions.select,
        actions.approve,
        actions.swap,
        actions.rollback,
        actions.pin,
        actions.unpin,
        actions.silence,
        actions.retire,
    ],
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)


@app.callback(invoke_without_command=True)
def _start(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        print(version("bn-drift-monitor"))
        raise typer.Exit
    configure_logs("warning", "text")


def main() -> None:
    try:
        _command_line()(prog_name="drift-monitor")
    except Exception as error:
        if os.environ.get("DRIFT_MONITOR_DEBUG"):
            raise
        if isinstance(error, MonitorError):
            _fail(str(error), 2 if isinstance(error, UsageError) else 1)
        _fail(f"{type(error).__name__}: {error} (set DRIFT_MONITOR_DEBUG=1 for a traceback)", 1)


@cache
def _command_line() -> Callable[..., object]:
    """Calling `app` would build every command anew, for each call in one process."""
    return typer.main.get_command(app)


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
