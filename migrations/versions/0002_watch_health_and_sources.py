"""Store health, the identity of sources, and more of each swap."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _swaps()


def _swaps() -> None:
    op.add_column("swaps", sa.Column("problem", sa.Text()))
