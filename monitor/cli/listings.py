"""Where each listing command gets its rows. Imported only when one runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from monitor.cli import rows
from monitor.cli.output import Row
from monitor.config.root import Config
from monitor.service.replay import replay
from monitor.store import alerts, intake, swaps, windows
from monitor.store.database import Database


class Scope(NamedTuple):
    database: Database
    streams: Sequence[str]
    since: datetime | None
    until: datetime | None


class Listing(NamedTuple):
    rows: Callable[..., Iterator[Row]]  # of a `Scope`, the config, and any filters by column
    table: Mapping[str, str]
    columns: Sequence[str]
    empty: str


def _replayed(scope: Scope, config: Config) -> Iterator[Row]:
    for name in scope.streams:
        settings, stored = config.streams[name], windows.history(*scope._replace(streams=[name]))
        for alert in replay(settings.built_rules, stored, settings.window.policy.min_samples):
            yield {**rows.alert_row(alert), "id": None}


LISTINGS = {
    "windows": Listing(
        lambda scope, _, **only: map(rows.window_row, windows.history(*scope, **only)),
        rows.WINDOW_TABLE,
        rows.WINDOW_COLUMNS,
        "No windows.",
    ),
    "alerts": Listing(
        lambda scope, _: map(rows.alert_row, alerts.history(*scope)),
        rows.ALERT_TABLE,
        rows.ALERT_COLUMNS,
        "No alerts.",
    ),
    "swaps": Listing(
        lambda scope, _: map(rows.swap_row, swaps.history(*scope)),
        rows.SWAP_TABLE,
        rows.SWAP_COLUMNS,
        "No decisions.",
    ),
    "rejections": Listing(
        lambda scope, _: intake.rejected(*scope),
        rows.REJECTION_TABLE,
        rows.REJECTION_COLUMNS,
        "No rejections.",
    ),
    "replay": Listing(_replayed, rows.ALERT_TABLE, rows.ALERT_COLUMNS, "Nothing would have fired."),
}
