"""The schema. A change here needs a revision in `migrations/`."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from monitor.domain.alerts import Track
from monitor.domain.health import ReplicaReport
from monitor.domain.records import SourceId
from monitor.domain.swaps import Evidence, Scope, Step, Swap
from monitor.domain.tasks import Question, TaskResult
from monitor.store.schema.columns import Array, Id, PackedTally, Spans, Structured, Text, Time

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def key(name: str, kind: Any = Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def column(name: str, kind: Any = Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def optional(name: str, kind: Any = Text) -> sa.Column[Any]:
    return sa.Column(name, kind)


def log_table(name: str, *parts: Any) -> sa.Table:
    """A table of one stream's events, whose ids are never used twice."""
    identity = sa.Column("id", Id, primary_key=True)
    return sa.Table(name, metadata, identity, column("stream"), *parts, sqlite_autoincrement=True)


def state_table(name: str, *parts: Any) -> sa.Table:
    """A table whose key starts with the stream."""
    return sa.Table(name, metadata, key("stream"), *parts)


def _window_columns() -> list[sa.Column[Any]]:
    return [
        column("model"),
        column("model_version"),
        column("generation", sa.Integer),
        column("metric"),
        column("fingerprint"),
        column("began", Time),
        column("time", Time),
        column("spans", Spans),  # the first record's, then the newest records'
    ]


leases = sa.Table(
    "leases",
    metadata,
    key("name"),
    column("epoch", sa.BigInteger),
    column("host"),
    column("pid", sa.Integer),
    column("started", sa.Double),
    column("expires", Time),
    # This makes `epoch` a key, so a takeover waits for FOR KEY SHARE locks and a renewal does not.
    sa.UniqueConstraint("name", "epoch"),
)

replicas = sa.Table(
    "replicas",
    metadata,
    key("host"),
    key("pid", sa.Integer),
    key("started", sa.Double),
    column("expires", Time),
    column("report", Structured(ReplicaReport)),
    sa.Column("reloads_asked", sa.Integer, nullable=False, server_default="0"),
)

streams = sa.Table(
    "streams",
    metadata,
    key("name"),
    column("model"),
    column("version"),
    column("generation", sa.Integer),
    column("activated_at", Time),
    column("created_at", Time),
    column("issued", sa.Integer),
    column("swapped", sa.Boolean),
    column("pinned", sa.Boolean),
    column("selection_requested", sa.Boolean),
    optional("fingerprint"),
    sa.Column("default_generation", sa.Integer, nullable=False, server_default="0"),
    optional("arrival", sa.BigInteger),
    optional("requested_segments", Structured(Scope)),
)

# What workers write.

partitions = state_table(
    "partitions",
    key("partition", sa.Integer),
    column("revision", sa.BigInteger),
    optional("next_offset", sa.BigInteger),
    column("records", sa.BigInteger),
    column("samples", sa.BigInteger),
    column("rejected", sa.BigInteger),
    column("sampled_out", sa.BigInteger),
    optional("lag", sa.BigInteger),
    optional("lag_at", Time),
    optional("last_read_at", Time),
    optional("last_scored_at", Time),
    # The records since then that held no sample: how many, since when, and the last one's cause.
    sa.Column("unscored", sa.BigInteger, nullable=False, server_default="0"),
    optional("unscored_since", Time),
    optional("unscored_cause"),
    sa.Column("rejected_rows", sa.BigInteger, nullable=False, server_default="0"),
)

sources = state_table(
    "sources",
    key("number", sa.Integer),
    column("identity", Structured(SourceId)),
    optional("parked", sa.JSON(none_as_null=True)),  # its positions, unless it is in use
)

files = state_table(
    "files", key("path"), key("size", sa.BigInteger), key("mtime_ns", sa.BigInteger)
)

segments = state_table("segments", key("segment"), column("last_seen", Time))

open_windows = state_table(
    "open_windows",
    key("partition", sa.Integer),
    key("segment"),
    *_window_columns(),
    column("tally", PackedTally),
    optional("samples", sa.BigInteger),
)

windows = log_table(
    "windows",
    column("partition", sa.Integer),
    column("segment"),
    column("key"),
    column("samples", sa.BigInteger),
    optional("drift", sa.Double),
    column("evaluated", sa.Boolean),
    sa.Column("estimate_due", sa.Boolean, nullable=False, server_default=sa.text("false")),
    *_window_columns(),
    column("signals", sa.JSON),
    column("layers", sa.JSON),
    column("moved", sa.JSON),
    optional("tally", PackedTally),
    optional("signature", sa.LargeBinary),
    # `time` is by the producer's clock, which may be wrong. This and `id` tell of arrival.
    sa.Column("stored_at", Time, default=lambda: datetime.now(UTC)),
    sa.Index(None, "stream", "id"),
    sa.Index(None, "stream", "stored_at", "id"),
    sa.Index(None, "stream", "segment", "id"),
    sa.Index(None, "stream", "time", "id"),
    sa.Index(None, "stream", "segment", "time"),
    sa.Index(None, "stream", "model", "time"),
    sa.Index(None, "stream", "key"),
    sa.Index(
        "ix_windows_unevaluated",
        "stream",
        "time",
        "id",
        sqlite_where=sa.text("evaluated = 0"),
        postgresql_where=sa.text("NOT evaluated"),
    ),
    sa.Index(
        "ix_windows_estimate_due",
        "stream",
        "time",
        "id",
        sqlite_where=sa.text("estimate_due = 1"),
        postgresql_where=sa.text("estimate_due"),
    ),
)

rejections = log_table(
    "rejections",
    column("time", Time),
    column("partition", sa.Integer),
    column("offset", sa.BigInteger),
    optional("file"),
    column("cause"),
    column("detail"),
    sa.Index(None, "stream", "time"),
)

gaps = log_table(
    "gaps",
    column("time", Time),
    column("partition", sa.Integer),
    column("start", sa.BigInteger),
    column("stop", sa.BigInteger),
    column("sampled_out", sa.BigInteger),
    sa.Index(None, "stream", "time"),
)

traffic = state_table(
    "traffic",
    key("minute", Time),
    key("partition", sa.Integer),
    column("records", sa.BigInteger),
    column("samples", sa.BigInteger),
    column("rejected", sa.BigInteger),
    sa.Column("rejected_rows", sa.BigInteger, nullable=False, server_default="0"),
)

requests = state_table(
    "requests", key("digest"), column("time", Time), sa.Index(None, "stream", "time")
)

predictions = log_table(
    "predictions",
    column("time", Time),
    column("record_id"),
    column("start", sa.Integer),
    column("window_key"),
    column("log_probs", Array),
    sa.Index(None, "stream", "record_id"),
    sa.Index(None, "stream", "time"),
)

# The segments of each save, until the controller has worked them into `rhythms`.
arrivals = state_table("arrivals", key("time", Time), key("segment"))

# What the controller writes.

rhythms = state_table(
    "rhythms",
    key("segment"),
    column("arrived_at", Time),
    *(column(name, sa.Double) for name in ("first", "last", "pause")),
)

label_totals = state_table(
    "label_totals",
    key("window_key"),
    column("time", Time),
    column("totals", sa.JSON),
    optional("joined", sa.JSON),  # the labels themselves: record id, place and label of each
    column("amended", sa.Boolean),  # whether the window shows these totals yet
    sa.Index(None, "stream", "amended"),
)

tracks = state_table("tracks", key("rule"), key("segment"), column("track", Structured(Track)))

last_readings = state_table(
    "last_readings",
    key("segment"),
    column("generation", sa.Integer),
    column("window_id", sa.BigInteger),  # of the last window in the reading
    column("is_merged", sa.Boolean),
    optional("drift", sa.Double),
    optional("signals", sa.JSON),
)

carries = state_table(
    "carries",
    key("segment"),
    column("generation", sa.Integer),
    column("fingerprint"),
    column("began", Time),
    column("window_ids", sa.JSON),
    column("tally", PackedTally),
)

alerts = log_table(
    "alerts",
    column("rule"),
    column("segment"),
    column("state"),
    column("severity"),
    column("time", Time),
    optional("fired_at", Time),
    optional("resolved_at", Time),
    optional("value", sa.Double),
    column("summary"),
    column("explanation", sa.JSON),
    column("notified", sa.Boolean),
    optional("diagnosis", sa.JSON(none_as_null=True)),
    sa.Column("diagnosis_due", sa.Boolean, nullable=False, server_default=sa.text("false")),
    sa.Index(None, "stream", "diagnosis_due"),
    sa.Index(None, "stream", "time"),
    sa.Index(None, "stream", "state"),
)

swaps = log_table(
    "swaps",
    column("time", Time),
    column("trigger"),
    column("from_model"),
    column("from_version"),
    column("to_model"),
    optional("to_version"),
    column("state"),
    column("phase"),
    column("phase_time", Time),
    column("reason"),
    column("evidence", Structured(Evidence)),
    column("steps", Structured(tuple[Step, ...])),
    optional("generation", sa.Integer),
    optional("activated_at", Time),
    optional("alert_id", sa.BigInteger),
    optional("undoes", sa.BigInteger),
    optional("problem"),
    optional("segments", Structured(Scope)),
    optional("joins", sa.BigInteger),
    optional("spared", Structured(Scope)),
    sa.Index(None, "stream", "time"),
    sa.Index(None, "stream", "phase"),
)

galleries = state_table(
    "galleries",
    key("alert_id", sa.BigInteger),
    column("time", Time),
    optional("gallery", sa.JSON(none_as_null=True)),  # null once it has expired
)

segment_models = state_table(
    "segment_models",
    key("segment"),
    column("model"),
    column("version"),
    column("generation", sa.Integer),
    column("activated_at", Time),
    optional("arrival", sa.BigInteger),
    column("pinned", sa.Boolean),
)

quarantines = state_table("quarantines", key("model"), column("until", Time))

segment_quarantines = state_table(
    "segment_quarantines", key("segment"), key("model"), column("until", Time)
)

tasks = log_table(
    "tasks",
    column("purpose"),
    column("question", Structured(Question)),
    column("settings"),
    column("urgent", sa.Boolean),
    column("subject", sa.BigInteger),
    optional("draft", Structured(Swap | None)),
    optional("result", Structured(TaskResult | None)),
)

outbox = log_table(
    "outbox",
    column("time", Time),
    column("destination"),
    column("subject"),
    column("payload", sa.JSON),
    column("attempts", sa.Integer),
    column("due", Time),
    optional("error"),
    sa.Column("sealed", sa.Boolean, nullable=False, server_default=sa.text("true")),
    sa.Column("held", sa.Boolean, nullable=False, server_default=sa.text("false")),
    sa.Index(None, "destination", "subject", "id"),
)

# What operators write.

baselines = state_table(
    "baselines",
    key("model"),
    key("fingerprint"),
    key("segment"),
    column("time", Time),
    column("samples", sa.BigInteger),
    column("labelled", sa.Boolean),
    column("digest"),
    column("data", sa.LargeBinary),
)

earlier_baselines = log_table(
    "earlier_baselines", *(column(c.name, c.type) for c in baselines.c if c.name != "stream")
)

derived_models = state_table(
    "derived_models",
    key("name"),
    *map(column, ("version", "parent", "parent_version", "method", "reason", "weights")),
    column("windows", Structured(tuple[int, ...])),
    column("time", Time),
    column("changes", sa.LargeBinary),
)

labels = state_table(
    "labels",
    key("record_id"),
    column("time", Time),
    column("labels", Array),
    sa.Index(None, "stream", "time"),
)

silences = state_table("silences", key("rule"), key("segment"), column("until", Time))

retirements = state_table("retirements", key("segment"), column("time", Time))

actions = log_table(
    "actions",
    column("time", Time),
    column("actor"),
    column("action"),
    column("arguments", sa.JSON),
    sa.Index(None, "stream", "time"),
)
