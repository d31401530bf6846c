"""Store health, the identity of sources, and more of each swap."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _swaps()
    _silences_and_groups()
    _stopped_segments()
    _earlier_baselines()
    _health()
    _sources()
    _derived_models()
    _segment_models()
    _tasks()
    _rejected_rows()
    _galleries()
    _diagnoses()
    _joined_labels()


def _joined_labels() -> None:
    op.add_column("label_totals", sa.Column("joined", sa.JSON()))


def _silences_and_groups() -> None:
    for name, default in (("sealed", "true"), ("held", "false")):
        flag = sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.text(default))
        op.add_column("outbox", flag)
    with op.batch_alter_table("silences") as table:
        table.add_column(sa.Column("segment", sa.Text(), nullable=False, server_default=""))
        table.drop_constraint("pk_silences", type_="primary")
        table.create_primary_key("pk_silences", ["stream", "rule", "segment"])


def _stopped_segments() -> None:
    for name, key in (("arrivals", ["time", "segment"]), ("retirements", ["segment"])):
        op.create_table(
            name,
            sa.Column("stream", sa.Text(), nullable=False),
            sa.Column("segment", sa.Text(), nullable=False),
            sa.Column("time", sa.DateTime(timezone=True), nullable=False),
            sa.PrimaryKeyConstraint("stream", *key, name=op.f(f"pk_{name}")),
        )
    op.create_table(
        "rhythms",
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("segment", sa.Text(), nullable=False),
        sa.Column("arrived_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("first", "last", "pause")),
        sa.PrimaryKeyConstraint("stream", "segment", name=op.f("pk_rhythms")),
    )


def _galleries() -> None:
    op.create_table(
        "galleries",
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("alert_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("gallery", sa.JSON()),
        sa.PrimaryKeyConstraint("stream", "alert_id", name=op.f("pk_galleries")),
    )


def _earlier_baselines() -> None:
    texts = ("stream", "model", "fingerprint", "segment", "digest")
    op.create_table(
        "earlier_baselines",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("samples", sa.BigInteger(), nullable=False),
        sa.Column("labelled", sa.Boolean(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earlier_baselines")),
        sqlite_autoincrement=True,
    )


def _rejected_rows() -> None:
    for table in ("partitions", "traffic"):
        count = sa.Column("rejected_rows", sa.BigInteger(), server_default="0", nullable=False)
        op.add_column(table, count)


def _diagnoses() -> None:
    op.add_column("alerts", sa.Column("diagnosis", sa.JSON()))
    due = sa.Column("diagnosis_due", sa.Boolean(), nullable=False, server_default=sa.text("false"))
    op.add_column("alerts", due)
    op.create_index(op.f("ix_alerts_stream_diagnosis_due"), "alerts", ["stream", "diagnosis_due"])


def _derived_models() -> None:
    texts = ("stream", "name", "version", "parent", "parent_version", "method", "reason", "weights")
    op.create_table(
        "derived_models",
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("windows", sa.JSON(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("changes", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("stream", "name", name=op.f("pk_derived_models")),
    )


def _segment_models() -> None:
    time = sa.DateTime(timezone=True)
    op.create_table(
        "segment_models",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("stream", "segment")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("model", "version")),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("activated_at", time, nullable=False),
        sa.Column("arrival", sa.BigInteger()),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("stream", "segment", name=op.f("pk_segment_models")),
    )
    op.create_table(
        "segment_quarantines",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("stream", "segment", "model")),
        sa.Column("until", time, nullable=False),
        sa.PrimaryKeyConstraint("stream", "segment", "model", name=op.f("pk_segment_quarantines")),
    )
    for table, column in (
        ("windows", sa.Column("signature", sa.LargeBinary())),
        ("swaps", sa.Column("segments", sa.JSON())),
        ("swaps", sa.Column("joins", sa.BigInteger())),
        ("swaps", sa.Column("spared", sa.JSON())),
        ("streams", sa.Column("arrival", sa.BigInteger())),
        ("streams", sa.Column("requested_segments", sa.JSON())),
        (
            "streams",
            sa.Column("default_generation", sa.Integer(), server_default="0", nullable=False),
        ),
    ):
        op.add_column(table, column)
    op.execute(
        "UPDATE streams SET default_generation = generation, arrival = ("
        "SELECT max(swaps.id) FROM swaps WHERE swaps.stream = streams.name "
        "AND swaps.generation = streams.generation AND swaps.activated_at IS NOT NULL)"
    )


def _tasks() -> None:
    op.create_table(
        "tasks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("stream", "purpose", "settings")),
        sa.Column("question", sa.JSON(), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("subject", sa.BigInteger(), nullable=False),
        sa.Column("draft", sa.JSON()),
        sa.Column("result", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tasks")),
        sqlite_autoincrement=True,
    )


def _swaps() -> None:
    op.add_column("swaps", sa.Column("problem", sa.Text()))


def _sources() -> None:
    """A stream's first source takes over the positions that are already stored."""
    op.create_table(
        "sources",
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.JSON(), nullable=False),
        sa.Column("parked", sa.JSON()),
        sa.PrimaryKeyConstraint("stream", "number", name=op.f("pk_sources")),
    )


def _health() -> None:
    time = sa.DateTime(timezone=True)
    op.create_table(
        "replicas",
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("started", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("expires", time, nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("reloads_asked", sa.Integer(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("host", "pid", "started", name=op.f("pk_replicas")),
    )
    for column in (
        sa.Column("last_scored_at", time),
        sa.Column("unscored", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("unscored_since", time),
        sa.Column("unscored_cause", sa.Text()),
    ):
        op.add_column("partitions", column)
    op.add_column("windows", sa.Column("stored_at", time))
    # Only the gauges of recent windows need it, and a table may hold many millions.
    op.execute(
        "UPDATE windows SET stored_at = time WHERE id > (SELECT max(id) FROM windows) - 100000"
    )
    op.add_column("open_windows", sa.Column("samples", sa.BigInteger()))
    op.create_table(
        "last_readings",
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("segment", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("window_id", sa.BigInteger(), nullable=False),
        sa.Column("is_merged", sa.Boolean(), nullable=False),
        sa.Column("drift", sa.Double()),
        sa.Column("signals", sa.JSON()),
        sa.PrimaryKeyConstraint("stream", "segment", name=op.f("pk_last_readings")),
    )
    # The segments that are already known count as judged.
    op.execute(
        "INSERT INTO last_readings (stream, segment, generation, window_id, is_merged) "
        "SELECT stream, segment, 0, 0, false FROM segments"
    )
    op.create_index(
        op.f("ix_windows_stream_stored_at_id"), "windows", ["stream", "stored_at", "id"]
    )
    op.create_index(op.f("ix_windows_stream_id"), "windows", ["stream", "id"])
    op.create_index(op.f("ix_windows_stream_segment_id"), "windows", ["stream", "segment", "id"])
