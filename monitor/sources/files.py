"""Files named on the command line, streamed whatever their size."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import structlog

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Unavailable, UsageError
from monitor.domain.records import BadRows, Batch, Position, Record
from monitor.records import probe_record
from monitor.records.decoder import Decoder
from monitor.records.formats.content import Content, check_size
from monitor.records.formats.recognition import Format, recognise
from monitor.records.splitting import split
from monitor.records.tables import reading, rows
from monitor.records.tables.delimited import MAX_LINE
from monitor.records.tables.parquet import ParquetTable
from monitor.records.unwrapping import ARRAY_FORMATS, is_log, log_lines
from monitor.sources.directory.folder import list_files, path_of

CHUNK_BYTES = 32 << 20
REMEMBERED_REQUESTS = 1024

log = structlog.get_logger()


def read_files(
    paths: Iterable[Path], decoding: DecodeSettings, *, chunk: int = 256
) -> Iterator[tuple[Path, Batch]]:
    """Yield each file's samples, at most `chunk` at a time. A folder stands for its files.

    Logged responses are passed over, and so is a request that was logged before.
    """
    decoder = Decoder(decoding)
    recent: dict[str, None] = {}
    for path in expand(paths):
        for batch in _read_file(path, decoder, decoding, chunk):
            if batch.repeat_key in recent:
                continue
            if batch.repeat_key:
                recent[batch.repeat_key] = None
            if len(recent) > REMEMBERED_REQUESTS:
                del recent[next(iter(recent))]
            yield from ((path, part) for part in _chunks(replace(batch, file=path), chunk))
    decoder.warn()


def expand(paths: Iterable[Path]) -> list[Path]:
    """Put each folder's files, sorted, in its place. Raises `UsageError` before any is read."""
    files = []
    for path in paths:
        if path.is_dir():
            files += _files_in(path)
        elif path.is_file():
            files.append(path)
        else:
            raise UsageError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    return files


def split_records(
    path: Path, limit_bytes: int, decoding: DecodeSettings | None = None
) -> Iterator[bytes]:
    """Yield a file's bytes unchanged or, if one record cannot hold them, in several."""
    with _opened(path) as file:
        yield from split(file, limit_bytes, decoding or DecodeSettings())


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, and name it in whatever goes wrong."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except BadRecord as error:
        raise BadRecord(error.cause, f"{path}: {error}") from None


def _files_in(folder: Path) -> list[Path]:
    try:
        found = list_files(folder)
    except Unavailable as error:
        raise UsageError(str(error)) from None
    for name, why in found.unreadable.items():
        raise UsageError(f"{folder / name}: {why}")
    if not found.files:
        raise UsageError(f"{folder}: the folder holds no files")
    return sorted(path_of(folder, key) for key in found.files)


def _read_file(
    path: Path, decoder: Decoder, settings: DecodeSettings, chunk: int
) -> Iterator[Batch]:
    record, bad = Record(Position(0, 0), datetime.now(UTC), b""), BadRows()
    with _opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(MAX_LINE)
        file.seek(0)
        batches: Iterable[Batch | None]
        if (contents := _streamed(file, head, size, settings, chunk, bad)) is not None:
            batches = (decoder.name(content, record) for content in contents)
        elif recognise(head) is Format.JSON and _is_log(file, min(size, settings.max_size)):
            batches = _log_batches(file, decoder, record, settings, bad)
        else:
            check_size("the file", size, settings.max_size)
            batches = [decoder.decode_quietly(replace(record, value=file.read(size)))]
        for batch in batches:
            if batch is not None:
                if batch.bad_rows and batch.bad_rows.first:
                    bad.add(batch.bad_rows.first, batch.bad_rows.count)
                yield batch
    if bad.count:
        log.warning(f"{path}: {bad}")


def _chunks(batch: Batch, size: int) -> Iterator[Batch]:
    if batch.probed:
        yield batch
        return
    for run in batch.runs():
        yield from (run[start : start + size] for start in range(0, len(run), size))


def _streamed(
    file: IO[bytes], head: bytes, size: int, settings: DecodeSettings, chunk: int, bad: BadRows
) -> Iterator[Content] | None:
    """The parts of an array or a table, or None for any other format."""
    kind = recognise(head)
    if kind in ARRAY_FORMATS and not (kind is Format.SAFETENSORS and probe_record.is_probed(head)):
        stored = ARRAY_FORMATS[kind](file, size, settings)
        sample_size = stored.decoded_size // len(stored)
        check_size("one sample", sample_size, settings.max_decoded_size)
        count = max(min(chunk, CHUNK_BYTES // sample_size), 1)
        if stored.columns:
            return reading.read_parts(stored.table(settings), settings, bad)
        return map(Content, stored.batches(count, settings))
    if kind is Format.PARQUET:
        table = ParquetTable(file, settings).table()
    elif kind in (Format.JSON, Format.TEXT) and rows.is_json_lines(head, settings):
        table = rows.from_json_lines(file, settings)
    elif kind is Format.TEXT and head.strip():
        table = rows.from_csv(file, settings)
    else:
        return None
    return reading.read_parts(table, settings, bad)


def _is_log(file: IO[bytes], size: int) -> bool:
    head = file.read(size)
    file.seek(0)
    return is_log(head)


def _log_batches(
    file: IO[bytes], decoder: Decoder, record: Record, settings: DecodeSettings, bad: BadRows
) -> Iterator[Batch]:
    is_empty = True
    for entry in log_lines(file, settings):
        try:
            batch = decoder.decode_entry(entry, record)
        except BadRecord as error:
            bad.add(error)
            continue
        if batch is not None:
            is_empty = False
            yield batch
    if is_empty and bad.first:
        raise bad.first
