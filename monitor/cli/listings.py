"""Where each listing command gets its rows. Imported only when one runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from monitor.cli import rows
from monitor.cli.output import Row
from monitor.config.root import Config
from monitor.offline.replay import replay
from monitor.store import alerts, intake, swaps, windows
from monitor.store.database import Database


class ListingScope(NamedTuple):
    database: Database
    streams: Sequence[str]
    since: datetime | None
    until: datetime | None


class RowListing(NamedTuple):
    rows: Callable[..., Iterator[Row]]  # of a `Scope`, the config, and any filters by column
    table: Mapping[str, str]
    columns: Sequence[str]
    empty: str


def _replayed(scope: ListingScope, config: Config) -> Iterator[Row]:
    for name in scope.streams:
        settings, stored = config.streams[name], windows.history(*scope._replace(streams=[name]))
        rules, min_samples = settings.built_rules, settings.window.policy.min_samples
        for alert in replay(rules, stored, min_samples, per_segment=settings.swap.per_segment):
            yield {**rows.alert_row(alert), "id": None}


LISTINGS = {
    "windows": RowListing(
        lambda scope, _, **only: map(rows.window_row, windows.history(*scope, **only)),
        rows.WINDOW_TABLE,
        rows.WINDOW_COLUMNS,
        "No windows.",
    ),
    "alerts": RowListing(
        lambda scope, _: map(rows.alert_row, alerts.history(*scope)),
        rows.ALERT_TABLE,
        rows.ALERT_COLUMNS,
        "No alerts.",
    ),
    "swaps": RowListing(
        lambda scope, _: map(rows.swap_row, swaps.history(*scope)),
        rows.SWAP_TABLE,
        rows.SWAP_COLUMNS,
        "No decisions.",
    ),
    "rejections": RowListing(
        lambda scope, _: intake.rejected(*scope),
        rows.REJECTION_TABLE,
        rows.REJECTION_COLUMNS,
        "No rejections.",
    ),
    "replay": RowListing(
        _replayed, rows.ALERT_TABLE, rows.ALERT_COLUMNS, "Nothing would have fired."
    ),
}
