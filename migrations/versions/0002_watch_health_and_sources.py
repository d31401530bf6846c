"""Store health, the identity of sources, and more of each swap."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _swaps()
    _health()


def _swaps() -> None:
    op.add_column("swaps", sa.Column("problem", sa.Text()))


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
        sa.Column("reloads_answered", sa.Integer(), nullable=False),
        sa.Column("reload_error", sa.Text()),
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
    op.create_index(op.f("ix_windows_stream_id"), "windows", ["stream", "id"])
    op.create_index(op.f("ix_windows_stream_segment_id"), "windows", ["stream", "segment", "id"])
