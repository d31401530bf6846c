"""The tables of roll-ups and retention. A change here needs a revision in `migrations/`."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from monitor.store.schema.columns import Time
from monitor.store.schema.tables import column, key, log_table, metadata, optional, state_table

MINUTE, HOUR, DAY = 60, 3_600, 86_400
RAW = 0
"""Stands for the windows themselves where the step of a roll-up is expected."""

CELL = np.dtype([("low", "<f4"), ("high", "<f4"), ("total", "<f8"), ("samples", "<f8")])
"""One layer in one bucket. This is a stored format."""

series = log_table(
    "series",
    column("name"),  # a signal, or "layers:" and a digest of their names
    column("whole", sa.Boolean),  # of all segments together
    column("segment"),
    column("model"),
    column("undersized", sa.Boolean),
    optional("layers", sa.JSON(none_as_null=True)),
    sa.UniqueConstraint("stream", "whole", "segment", "name", "model", "undersized"),
)


def _buckets(name: str, *parts: Any, **options: Any) -> sa.Table:
    """Times are Unix seconds, so that grouping by them is plain arithmetic in any database."""
    return sa.Table(
        name,
        metadata,
        key("series", sa.BigInteger),
        key("step", sa.Integer),
        key("start", sa.BigInteger),
        column("stored", sa.BigInteger),  # rounded up to the step, so its index seldom changes
        column("windows", sa.BigInteger),
        *parts,
        sa.Index(None, "step", "stored"),
        **options,
    )


signal_rollups = _buckets(
    "signal_rollups",
    column("samples", sa.BigInteger),
    column("total", sa.Double),  # of value × samples
    column("low", sa.Double),
    column("high", sa.Double),
    sqlite_with_rowid=False,
)

# A row for each layer would multiply the rows, and every write, by fifty or more.
layer_rollups = _buckets("layer_rollups", column("cells", sa.LargeBinary))

# The newest time at which retention has removed anything of a step. Later ranges are complete.
horizons = state_table("horizons", key("step", sa.Integer), column("time", Time))

# The highest id that a table had reached by a time, which tells when its rows were stored.
marks = sa.Table(
    "marks", metadata, key("name"), key("time", Time), column("last_id", sa.BigInteger)
)
