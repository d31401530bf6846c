"""`check`: find what is wrong before the daemon runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from monitor.cli.options import CONFIG, ConfigFile, Json, StreamName
from monitor.cli.output import Printer
from monitor.domain.errors import MonitorError, UsageError

_TABLE = {"state": "", "subject": "Checked", "detail": "Result"}


def check(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="A sample. By default, one from the source."),
    ] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Validate the config, reach the source and the database, and run a sample through the zoo."""
    from monitor.config.root import load_config
    from monitor.daemon.checks import run_checks

    settings = load_config(config)
    with Printer(as_json) as out:
        findings = list(run_checks(settings, settings.stream_names(stream), files or []))
        passed = [finding for finding in findings if as_json or not finding.error]
        rows = ({key: getattr(finding, key) for key in _TABLE} for finding in passed)
        out.rows(rows, _TABLE)
    if failed := [finding for finding in findings if finding.error]:
        is_ours = all(not isinstance(finding.error, UsageError) for finding in failed)
        lines = "\n".join(f"{finding.subject}: {finding.detail}" for finding in failed)
        raise (MonitorError if is_ours else UsageError)(lines)
