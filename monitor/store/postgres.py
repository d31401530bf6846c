"""What only PostgreSQL needs: giving up on a silent server, and sending many rows at once."""

from collections.abc import Generator, Mapping, Sequence
from datetime import timedelta
from time import monotonic
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.types.array import ListBinaryDumper

from monitor.domain.time import format_duration


class ImpatientConnection(psycopg.Connection[Any]):
    """TCP's time-outs miss a frozen server or pooler, whose kernel goes on acknowledging."""

    patience: timedelta
    """How long the server may wait for a lock."""

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg tells `steps` what the socket is ready for, or of nothing ten times a second."""
        limit = 2 * self.patience  # so that the server's own complaint about a lock comes first
        heard, ready = monotonic(), None
        while monotonic() - heard < limit.total_seconds():
            try:
                wanted = steps.send(ready)
            except StopIteration as end:
                return end.value
            if ready := (yield wanted):
                heard = monotonic()  # rows that keep coming are never cut off
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no answer within {format_duration(limit)}")


class _ColumnValues(list[Any]):
    """Sent in binary. psycopg would send a plain list as text, and so bytes in hexadecimal."""


class _Unprocessed(sa.types.UserDefinedType[_ColumnValues]):
    cache_ok = True


psycopg.adapters.register_dumper(_ColumnValues, ListBinaryDumper)


def as_one_statement(
    statement: sa.Insert, rows: Sequence[Mapping[str, Any]], dialect: sa.Dialect
) -> sa.Insert | None:
    """The INSERT with an array for each column, or None if two rows have the same key.

    Nothing is prepared, for PgBouncer's sake, so the server would plan a statement for each row.
    """
    table = statement.table
    columns = {name: _values(table.c[name], rows, dialect) for name in rows[0]}
    key = [columns.get(column.name) for column in table.primary_key]
    if all(key) and len(set(zip(*filter(None, key), strict=True))) < len(rows):
        return None  # one statement may not update a row twice
    arrays = (
        sa.cast(sa.bindparam(None, values, _Unprocessed()), sa.ARRAY(table.c[name].type))
        for name, values in columns.items()
    )
    return statement.from_select(list(columns), sa.select(*map(sa.func.unnest, arrays)))


def _values(
    column: sa.ColumnClause[Any], rows: Sequence[Mapping[str, Any]], dialect: sa.Dialect
) -> _ColumnValues:
    name = column.name
    values = [row[name] for row in rows]
    if isinstance(column.type, sa.Float):  # an array's elements must be of one type
        return _ColumnValues(None if value is None else float(value) for value in values)
    process = column.type.dialect_impl(dialect).bind_processor(dialect)
    return _ColumnValues(map(process, values) if process else values)
