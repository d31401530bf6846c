"""Files named on the command line, streamed whatever their size."""

import codecs
import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Unavailable, UsageError
from monitor.domain.records import Batch, Position, Record
from monitor.records import probe_record
from monitor.records.decoder import ARRAY_FORMATS, Decoder
from monitor.records.formats import tables
from monitor.records.formats.content import Content, check_size, listing
from monitor.records.formats.delimited import MAX_LINE
from monitor.records.formats.documents import parse_json
from monitor.records.formats.recognition import Format, recognise
from monitor.records.splitting import split
from monitor.sources.directory.folder import list_files, path_of

CHUNK_BYTES = 32 << 20
REMEMBERED_REQUESTS = 1024

_BLANK = codecs.BOM_UTF8 + b" \t\r\n"


def read_files(
    paths: Iterable[Path], decoding: DecodeSettings, *, chunk: int = 256
) -> Iterator[tuple[Path, Batch]]:
    """Yield each file's samples, at most `chunk` at a time. A folder stands for its files.

    Logged responses are passed over, and so is a request that another of the files has logged.
    """
    decoder = Decoder(decoding)
    recent: dict[str, Path] = {}
    for path in expand(paths):
        for batch in _read_file(path, decoder, decoding, chunk):
            if batch.repeat_key and recent.setdefault(batch.repeat_key, path) != path:
                continue
            if len(recent) > REMEMBERED_REQUESTS:
                del recent[next(iter(recent))]
            yield path, batch


def read_labelled_folder(
    path: Path, decoding: DecodeSettings, classes: Sequence[str] | None = None
) -> Iterator[tuple[Path, Batch]]:
    """Read `<class>/<image>` files in a fixed, mixed order, so that any part has every class.

    Without `classes`, folders named 0, 1, 2… are those classes, and others count in sorted order.
    """
    if not path.is_dir():
        raise UsageError(f"{path}: not a folder")
    files = [file.relative_to(path) for file in expand([path]) if file.parent != path]
    if not files:
        raise UsageError(f"{path}: has no folder of images for each class")
    numbers = _class_numbers(path, sorted({file.parts[0] for file in files}), classes)
    decoder = Decoder(decoding)
    for file in sorted(files, key=lambda file: hashlib.sha256(os.fsencode(file)).digest()):
        for batch in _read_file(path / file, decoder, decoding, 256):
            labels = np.full(len(batch), numbers[file.parts[0]], dtype=np.int64)
            yield path / file, replace(batch, labels=labels)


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
    record = Record(Position(0, 0), datetime.now(UTC), b"")
    with _opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        batches: Iterable[Batch]
        if (contents := _streamed(file, size, settings, chunk)) is not None:
            batches = (decoder.name(content, record) for content in contents)
        else:
            check_size("the file", size, settings.max_size)
            whole = decoder.decode(replace(record, value=file.read(size)))
            batches = [] if whole is None else [whole]
        for batch in (replace(each, file=path) for each in batches):
            if batch.probed:
                yield batch
            else:
                yield from (batch[start : start + chunk] for start in range(0, len(batch), chunk))


def _streamed(
    file: IO[bytes], size: int, settings: DecodeSettings, chunk: int
) -> Iterator[Content] | None:
    """Return None for a format that is read whole."""
    head = file.read(MAX_LINE)
    file.seek(0)
    kind = recognise(head)
    if kind in ARRAY_FORMATS and not (kind is Format.SAFETENSORS and probe_record.is_probed(head)):
        stored = ARRAY_FORMATS[kind](file, size, settings)
        sample_size = stored.decoded_size // len(stored)
        check_size("one sample", sample_size, settings.max_decoded_size)
        return map(Content, stored.batches(max(min(chunk, CHUNK_BYTES // sample_size), 1)))
    if settings.features and kind is Format.TEXT and head.strip():
        return tables.read_parts(tables.from_csv(file, settings), settings)
    if settings.features and kind is Format.JSON and tables.is_json_lines(head, settings):
        return tables.read_parts(tables.from_json_lines(file, settings), settings)
    if settings.features and kind is Format.JSON and head.lstrip(_BLANK).startswith(b"["):
        check_size("the file", size, settings.max_size)
        rows = parse_json(file.read(size), settings.max_decoded_size)
        return tables.read_parts(tables.from_objects(rows, settings), settings)
    return None


def _class_numbers(path: Path, folders: list[str], classes: Sequence[str] | None) -> dict[str, int]:
    if classes is None:
        numbered = [str(number) for number in range(len(folders))]
        classes = numbered if set(numbered) == set(folders) else folders
    numbers = {str(number): number for number in range(len(classes))}
    numbers |= {_composed(name): number for number, name in enumerate(classes)}
    for folder in folders:
        if _composed(folder) not in numbers:
            raise UsageError(f"{path / folder}: not one of the model's classes: {listing(classes)}")
    return {folder: numbers[_composed(folder)] for folder in folders}


def _composed(name: str) -> str:
    """macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)
