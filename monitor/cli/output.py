"""Printing rows as a table, JSON lines or CSV, and showing progress."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from itertools import islice
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.cli.options import OutputFormat
from monitor.domain.assignment import in_words
from monitor.domain.time import format_time

Row = Mapping[str, Any]

_TABLE_ROWS = 500  # a long table is printed in parts, so that memory stays bounded
_STYLES = {
    "firing": "bold red",
    "failed": "bold red",
    "failing": "bold red",
    "pending": "yellow",
    "recommended": "yellow",
    "rolled_back": "yellow",
    "active": "green",
    "resolved": "green",
    "ok": "green",
    "warning": "yellow",
}


class Printer:
    """While it is open, whatever else is printed, by a model's code say, goes to standard error."""

    def __init__(self, as_json: bool = False, style: OutputFormat = OutputFormat.TABLE) -> None:
        self.style = OutputFormat.JSON if as_json else style
        self._out = sys.stdout
        self._redirection = redirect_stdout(sys.stderr)
        width = None if self._out.isatty() else 1000
        self._console = Console(file=self._out, width=width, highlight=False)

    def __enter__(self) -> "Printer":
        self._redirection.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._redirection.__exit__(*error)

    def rows(
        self,
        rows: Iterable[Row],
        table: Mapping[str, str],
        *,
        columns: Sequence[str] = (),
        empty: str = "",
    ) -> None:
        """`table` maps keys to headings, and drops blank columns. `columns` are those of a CSV."""
        if self.style is OutputFormat.JSON:
            for row in rows:
                print(_as_json(row), file=self._out, flush=True)
        elif self.style is OutputFormat.CSV:
            writer = csv.writer(self._out, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows([_csv_cell(row.get(key)) for key in columns] for row in rows)
        elif not self._tables(iter(rows), table):
            self.say(empty)

    def say(self, text: str) -> None:
        """A remark for people, which programs do not get."""
        if text and self.style is OutputFormat.TABLE:
            self._console.print(Text(_printable(text)), soft_wrap=True)

    def _tables(self, rows: Iterator[Row], headings: Mapping[str, str]) -> bool:
        printed = False
        while part := list(islice(rows, _TABLE_ROWS)):
            keys = [key for key in headings if any(row.get(key) not in (None, "") for row in part)]
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for key in keys:
                is_number = any(type(row.get(key)) in (int, float) for row in part)
                justify: Any = "right" if is_number else "left"
                table.add_column(headings[key], justify=justify, overflow="fold")
            for row in part:
                table.add_row(*(_table_cell(key, row.get(key)) for key in keys))
            self._console.print(table)
            printed = True
        return printed


@contextmanager
def progress_bar(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. Only a terminal shows it."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(what, total=total)
        yield lambda steps: bar.advance(task, steps)


def _as_json(value: Any) -> str:
    return json.dumps(value, default=format_time, allow_nan=False)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, Mapping | list | tuple):
        return _as_json(value)
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value):
        return f"'{value}"
    return value


def _table_cell(key: str, value: Any) -> Text:
    if value is None:
        return Text("–", style="dim")
    if isinstance(value, datetime):
        return Text(f"{value:%Y-%m-%d %H:%M:%S}")
    if key == "segments" and isinstance(value, list):
        return Text(_printable(in_words(value)))
    if isinstance(value, float):
        return Text(f"{value:.1%}" if key.endswith("accuracy") else f"{value:.3g}")
    style = _STYLES.get(str(value), "") if key in ("state", "health") else ""
    return Text(_printable(str(value)), style=style)


def _printable(text: str) -> str:
    """Names from records must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
