"""Commands that read the database."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli.options import (
    CONFIG,
    ConfigFile,
    Formatted,
    Json,
    OutputFormat,
    Since,
    StreamName,
    Until,
)
from monitor.cli.output import Printer
from monitor.cli.times import parse_range

_STATUS_TABLE = {
    "stream": "Stream",
    "health": "Health",
    "active_model": "Model",
    "drift": "Drift",
    "firing_alerts": "Firing",
    "samples": "Samples",
    "rejected_records": "Rejected",
    "lag": "Lag",
    "last_read_at": "Last record (UTC)",
}


def status(stream: StreamName = None, config: ConfigFile = CONFIG, as_json: Json = False) -> None:
    """Show each stream's active model and health."""
    from monitor.cli.opening import opened
    from monitor.cli.rows import status_remarks
    from monitor.health.status import stream_status
    from monitor.runtime.clock import utc_now

    with opened(config) as (settings, database), database.read() as tx:
        names = settings.stream_names(stream)
        found = [stream_status(tx, name, settings.streams[name], utc_now()) for name in names]
    out = Printer(as_json)
    out.rows(map(asdict, found), _STATUS_TABLE)
    for each in found:
        for remark in status_remarks(each):
            out.say(f"{each.stream}: {remark}")


def silences(stream: StreamName = None, config: ConfigFile = CONFIG, as_json: Json = False) -> None:
    """List the silences in force."""
    from monitor.cli.opening import opened
    from monitor.runtime.clock import utc_now
    from monitor.store import alerts

    with opened(config) as (settings, database), database.read() as tx:
        rows = [
            {"stream": name, **asdict(each), "segment": each.segment or None}
            for name in settings.stream_names(stream)
            for each in alerts.silences(tx, name, utc_now())
        ]
    table = {"stream": "Stream", "rule": "Rule", "segment": "Segment", "until": "Until (UTC)"}
    Printer(as_json).rows(rows, table, empty="Nothing is silenced.")


def history(
    since: Since = None,
    until: Until = None,
    segment: Annotated[str | None, Option(help="Only this segment.")] = None,
    model: Annotated[str | None, Option(help="Only windows of this model.")] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    style: Formatted = OutputFormat.TABLE,
    as_json: Json = False,
) -> None:
    """List the stored windows, oldest first."""
    only = {key: name for key, name in (("segment", segment), ("model", model)) if name is not None}
    _print("windows", since, until, stream, config, Printer(as_json, style), **only)


def _listing(name: str, summary: str) -> Callable[..., None]:
    """A command that takes only the options which all listings have."""

    def command(
        since: Since = None,
        until: Until = None,
        stream: StreamName = None,
        config: ConfigFile = CONFIG,
        style: Formatted = OutputFormat.TABLE,
        as_json: Json = False,
    ) -> None:
        _print(name, since, until, stream, config, Printer(as_json, style))

    command.__name__, command.__doc__ = name, summary
    return command


alerts = _listing("alerts", "List alerts, a line per episode.")
swaps = _listing("swaps", "List decisions to swap or to stay; with --json, with their evidence.")
rejections = _listing("rejections", "List the records that could not be scored, and why.")
replay = _listing("replay", "Show what the config's rules would have fired on the stored windows.")


def _print(
    what: str,
    since: str | None,
    until: str | None,
    stream: str | None,
    path: Path,
    out: Printer,
    **only: str,
) -> None:
    from monitor.cli.listings import LISTINGS, ListingScope
    from monitor.cli.opening import opened

    listing, (start, end) = LISTINGS[what], parse_range(since, until)
    with opened(path) as (config, database):
        names = config.stream_names(stream)
        rows = listing.rows(ListingScope(database, names, start, end), config, **only)
        table = {"stream": "Stream", **listing.table} if len(names) > 1 else listing.table
        out.rows(rows, table, columns=listing.columns, empty=listing.empty)
