"""Options and arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CONFIG = Path("config.yaml")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


_WHEN = "ISO 8601 or a date in words (UTC unless it says otherwise), or a time ago like 2h."

ConfigFile = Annotated[
    Path, Option("--config", "-c", envvar="DRIFT_MONITOR_CONFIG", help="The config file.")
]
StreamName = Annotated[str | None, Option("--stream", help="The stream, if there are several.")]
ModelName = Annotated[
    str | None, Option("--model", help="A zoo model. By default, the active one.")
]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Records, images or folders.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object per line.")]
Formatted = Annotated[OutputFormat, Option("--format", help="How to print.")]
Since = Annotated[str | None, Option("--since", help=f"From this time. {_WHEN}")]
Until = Annotated[str | None, Option("--until", help="Up to this time.")]
