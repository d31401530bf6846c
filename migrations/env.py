"""Alembic's entry point. `migrate` supplies a connection that holds the lock."""

from typing import Any

from alembic import context
from sqlalchemy import TypeDecorator

from monitor.store.schema.rollup_tables import metadata
from monitor.store.upkeep.migrate import VERSION_TABLE


def render_item(kind: str, item: Any, _: object) -> str | bool:
    """Write plain SQL types, so that a revision never depends on the package's code."""
    if kind == "type" and isinstance(item, TypeDecorator):
        return f"sa.{item.impl_instance!r}"
    return False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    render_item=render_item,
)
context.run_migrations()
