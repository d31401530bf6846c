"""Parquet tables, read by pyarrow a block at a time. Only the columns in use are decoded."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import brief, check_size, listing, malformed
from monitor.records.tables.rows import (
    Block,
    Table,
    advice,
    block_rows,
    columns_among,
    other_columns,
    wanted_columns,
)

_MAX_FOOTER_ITEMS = 1 << 20


class ParquetTable:
    def __init__(self, file: IO[bytes], settings: DecodeSettings) -> None:
        try:
            import pyarrow.parquet
        except ImportError:
            problem = "Parquet needs pyarrow: pip install 'bn-drift-monitor[parquet]'"
            raise BadRecord(Cause.MALFORMED, problem) from None
        self._settings = settings
        with malformed("Parquet"):
            limits = {"thrift_container_size_limit": _MAX_FOOTER_ITEMS}
            footer = pyarrow.parquet.ParquetFile(file, **limits)
            schema = _flattened(footer.schema_arrow.empty_table()).schema
            self._names = columns_among(schema.names, settings)
            self._used = list(dict.fromkeys(filter(None, self._names)))
            self._check_columns(schema)
            # As dictionaries, or one long value that repeats would be copied for every row.
            self._file = pyarrow.parquet.ParquetFile(
                file, metadata=footer.metadata, read_dictionary=self._used
            )
            groups = map(footer.metadata.row_group, range(footer.num_row_groups))
            sizes = [(group.num_rows, self._decoded_size(group)) for group in groups]
        self.rows: int = sum(rows for rows, _ in sizes)
        self.decoded_size: int = sum(size for _, size in sizes)
        largest = max((size for _, size in sizes), default=0)
        check_size("a row group", largest, settings.max_decoded_size)

    def table(self) -> Table:
        return Table(self._blocks(), "row")

    def pieces(self, rows: int) -> Iterator[bytes]:
        """The columns in use, as Parquet files of so many rows."""
        import pyarrow.parquet

        with malformed("Parquet"):
            for batch in self._batches(rows):
                plain = [_without_dictionary(column) for column in batch.values()]
                sink = pyarrow.BufferOutputStream()
                pyarrow.parquet.write_table(pyarrow.table(plain, list(batch)), sink)
                yield sink.getvalue().to_pybytes()

    def _check_columns(self, schema: Any) -> None:
        import pyarrow

        # Labels are optional, and their name has a default.
        given = [
            *(c[0] for c in wanted_columns(self._settings)),
            None,
            *other_columns(self._settings)[1:],
        ]
        for name, found in zip(given, self._names, strict=True):
            alike = (c for c in schema.names if name in c.split(".") and c not in self._used)
            if name and not found and (inner := list(islice(alike, 9))):
                problem = f"the table has no column {brief(name)} of single values"
                raise BadRecord(Cause.MALFORMED, f"{problem}; name one of {listing(inner)}")
        wanted = zip(wanted_columns(self._settings), self._names, strict=False)
        if absent := [choices[0] for choices, name in wanted if name is None]:
            problem = f"the table has no column {listing(absent)}; {advice(self._settings)}"
            raise BadRecord(Cause.MALFORMED, problem)
        if nested := [n for n in self._used if pyarrow.types.is_nested(schema.field(n).type)]:
            problem = f"the column {listing(nested)} holds lists or maps, not single values"
            raise BadRecord(Cause.WRONG_TYPE, problem)

    def _decoded_size(self, group: Any) -> int:
        columns = map(group.column, range(group.num_columns))
        return sum(c.total_uncompressed_size for c in columns if c.path_in_schema in self._used)

    def _blocks(self) -> Iterator[Block]:
        start, rows = 1, block_rows(self._settings)
        with malformed("Parquet"):
            for batch in self._batches(rows):
                cells = {name: _cells(column) for name, column in batch.items()}
                absent = [None] * len(cells[self._used[0]])
                columns = [cells[name] if name else absent for name in self._names]
                yield Block(range(start, start + len(absent)), columns, {})
                start += len(absent)

    def _batches(self, rows: int) -> Iterator[dict[str, Any]]:
        import pyarrow

        for batch in self._file.iter_batches(rows, columns=self._used, use_threads=False):
            flat = _flattened(pyarrow.Table.from_batches([batch]))
            yield {name: flat.column(name).chunk(0) for name in self._used}


def _flattened(table: Any) -> Any:
    """With a column `a.b` for each field `b` of a struct `a`."""
    import pyarrow

    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _without_dictionary(column: Any) -> Any:
    return column.dictionary_decode() if hasattr(column, "dictionary") else column


def _cells(column: Any) -> Sequence[Any]:
    import pyarrow

    if pyarrow.types.is_dictionary(column.type):
        used = column.indices.drop_null().unique()
        values = dict(zip(used.to_pylist(), column.dictionary.take(used).to_pylist(), strict=True))
        return [values.get(index) for index in column.indices.to_pylist()]
    is_number = pyarrow.types.is_floating(column.type) or pyarrow.types.is_integer(column.type)
    is_dense = is_number and not column.null_count
    cells: Sequence[Any] = column.to_numpy() if is_dense else column.to_pylist()
    return cells
