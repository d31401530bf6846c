"""Commands that read the database."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from monitor.cli.options import (
    CONFIG,
    ConfigFile,
    Format,
    Formatted,
    Json,
    Since,
    StreamName,
    Until,
)
from monitor.cli.output import Printer
from monitor.cli.times import parse_range

_STATUS_TABLE = {
    "stream": "Stream",
    "active_model": "Model",
    "drift": "Drift",
    "firing_alerts": "Firing",
    "samples": "Samples",
    "rejected_records": "Rejected",
    "lag": "Lag",
    "last_read_at": "Last record (UTC)",
}
_REJECTION_TABLE = {
    "time": "Time (UTC)",
    "partition": "Partition",
    "offset": "Offset",
    "file": "File",
    "cause": "Cause",
    "detail": "Detail",
}


def status(stream: StreamName = None, config: ConfigFile = CONFIG, as_json: Json = False) -> None:
    """Show each stream's active model and health."""
    from monitor.cli.opening import opened
    from monitor.cli.rows import status_remarks
    from monitor.service.status import stream_status
    from monitor.service.stream import utc_now

    with opened(config) as (settings, database), database.read() as tx:
        names = settings.stream_names(stream)
        found = [stream_status(tx, name, settings.streams[name], utc_now()) for name in names]
    out = Printer(as_json)
    out.rows(map(asdict, found), _STATUS_TABLE)
    for each in found:
        for remark in status_remarks(each):
            out.say(f"{each.stream}: {remark}")


def history(
    since: Since = None,
    until: Until = None,
    segment: Annotated[str | None, Option(help="Only this segment.")] = None,
    model: Annotated[str | None, Option(help="Only windows of this model.")] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    style: Formatted = Format.TABLE,
    as_json: Json = False,
) -> None:
    """List the stored windows, oldest first."""
    from monitor.cli.opening import opened
    from monitor.cli.rows import WINDOW_COLUMNS, WINDOW_TABLE, window_row
    from monitor.store import windows

    start, end = parse_range(since, until)
    only = {key: name for key, name in (("segment", segment), ("model", model)) if name is not None}
    with opened(config) as (settings, database):
        names = settings.stream_names(stream)
        rows = map(window_row, windows.history(database, names, start, end, **only))
        table = _with_stream(WINDOW_TABLE, names)
        Printer(as_json, style).rows(rows, table, columns=WINDOW_COLUMNS, empty="No windows.")


def alerts(
    since: Since = None,
    until: Until = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    style: Formatted = Format.TABLE,
    as_json: Json = False,
) -> None:
    """List alerts, a line per episode."""
    from monitor.cli.opening import opened
    from monitor.cli.rows import ALERT_COLUMNS, ALERT_TABLE, alert_row
    from monitor.store.alerts import history as episodes

    start, end = parse_range(since, until)
    with opened(config) as (settings, database):
        names = settings.stream_names(stream)
        rows = map(alert_row, episodes(database, names, start, end))
        table = _with_stream(ALERT_TABLE, names)
        Printer(as_json, style).rows(rows, table, columns=ALERT_COLUMNS, empty="No alerts.")


def swaps(
    since: Since = None,
    until: Until = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    style: Formatted = Format.TABLE,
    as_json: Json = False,
) -> None:
    """List decisions to swap or to stay. With --json, each has every candidate's score."""
    from monitor.cli.opening import opened
    from monitor.cli.rows import SWAP_COLUMNS, SWAP_TABLE, swap_row
    from monitor.store.swaps import history as decisions

    start, end = parse_range(since, until)
    with opened(config) as (settings, database):
        names = settings.stream_names(stream)
        rows = map(swap_row, decisions(database, names, start, end))
        table = _with_stream(SWAP_TABLE, names)
        Printer(as_json, style).rows(rows, table, columns=SWAP_COLUMNS, empty="No decisions.")


def rejections(
    since: Since = None,
    until: Until = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    style: Formatted = Format.TABLE,
    as_json: Json = False,
) -> None:
    """List the records that could not be scored, and why."""
    from monitor.cli.opening import opened
    from monitor.store.intake import rejected

    start, end = parse_range(since, until)
    with opened(config) as (settings, database):
        names = settings.stream_names(stream)
        rows, table = rejected(database, names, start, end), _with_stream(_REJECTION_TABLE, names)
        columns = ["stream", *_REJECTION_TABLE]
        Printer(as_json, style).rows(rows, table, columns=columns, empty="No rejections.")


def replay(
    since: Since = None,
    until: Until = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    style: Formatted = Format.TABLE,
    as_json: Json = False,
) -> None:
    """Show what the config's rules would have fired on the stored windows. Stores nothing."""
    from monitor.cli.opening import opened
    from monitor.cli.rows import ALERT_COLUMNS, ALERT_TABLE, alert_row
    from monitor.service.replay import replay as would_have_fired
    from monitor.store import windows

    start, end = parse_range(since, until)
    fired = []
    with opened(config) as (settings, database):
        names = settings.stream_names(stream)
        for name in names:
            rules, policy = settings.streams[name].built_rules, settings.streams[name].window.policy
            stored = windows.history(database, [name], start, end)
            fired += would_have_fired(rules, stored, policy.min_samples)
    rows = ({**alert_row(alert), "id": None} for alert in fired)
    table, empty = _with_stream(ALERT_TABLE, names), "Nothing would have fired."
    Printer(as_json, style).rows(rows, table, columns=ALERT_COLUMNS, empty=empty)


def _with_stream(table: dict[str, str], names: list[str]) -> dict[str, str]:
    return {"stream": "Stream", **table} if len(names) > 1 else table
