"""Parquet tables, read by pyarrow a block at a time. Only the columns in use are decoded."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import check_size, listing, malformed
from monitor.records.tables.rows import (
    Block,
    Table,
    advice,
    block_rows,
    columns_among,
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
            schema = footer.schema_arrow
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
            for batch in self._file.iter_batches(rows, columns=self._used, use_threads=False):
                plain = [_without_dictionary(column) for column in batch.columns]
                sink = pyarrow.BufferOutputStream()
                pyarrow.parquet.write_table(pyarrow.table(plain, batch.schema.names), sink)
                yield sink.getvalue().to_pybytes()

    def _check_columns(self, schema: Any) -> None:
        import pyarrow

        wanted = zip(wanted_columns(self._settings), self._names, strict=False)
        if absent := [choices[0] for choices, name in wanted if name is None]:
            problem = f"the table has no column {listing(absent)}; {advice(self._settings)}"
            raise BadRecord(Cause.MALFORMED, problem)
        if nested := [n for n in self._used if pyarrow.types.is_nested(schema.field(n).type)]:
            problem = f"the column {listing(nested)} holds lists or structs, not single values"
            raise BadRecord(Cause.WRONG_TYPE, problem)

    def _decoded_size(self, group: Any) -> int:
        columns = map(group.column, range(group.num_columns))
        return sum(c.total_uncompressed_size for c in columns if c.path_in_schema in self._used)

    def _blocks(self) -> Iterator[Block]:
        start, rows = 1, block_rows(self._settings)
        with malformed("Parquet"):
            for batch in self._file.iter_batches(rows, columns=self._used, use_threads=False):
                cells = {name: _cells(batch.column(name)) for name in self._used}
                absent = [None] * len(batch)
                columns = [cells[name] if name else absent for name in self._names]
                yield Block(range(start, start + len(batch)), columns, {})
                start += len(batch)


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
