"""Files whose classes are given by their folders, or by a CSV beside them."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath
from typing import IO

import numpy as np
import structlog

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause, UsageError
from monitor.domain.records import Batch
from monitor.records.formats.content import brief, listing
from monitor.records.formats.recognition import HEAD_BYTES, Format, recognise
from monitor.records.label_values import class_index, named_class
from monitor.records.tables.delimited import CsvFile
from monitor.sources.files import expand, read_files

FILE_COLUMNS = (
    *("file", "filename", "file_name", "fname", "path", "filepath", "file_path"),
    *("image", "image_name", "image_path", "image_file", "image_filename", "image_id"),
    *("img", "img_name", "img_path", "id", "name"),
)
LABEL_COLUMNS = (
    *("label", "labels", "class", "class_id", "class_index", "class_name"),
    *("label_id", "label_name", "category", "target", "ground_truth"),
)

_NUMBERED = re.compile(r"(?:(?:class|label)[-_ =]?)?([0-9]{1,9})", re.IGNORECASE)
# A first line that is no header: a file's name, a delimiter and one more cell.
_HEADLESS = re.compile(
    rb'[^,;\t]+\.(?:png|jpe?g|webp|bmp|tiff?|gif|p[bgnp]m|np[yz])"?([,;\t])[^,;\t]+', re.IGNORECASE
)
_FORM = "name its columns file and label"

Classes = Mapping[Path, int]
"""The class of each file."""

log = structlog.get_logger()


def read_classified(classes: Classes, decoding: DecodeSettings) -> Iterator[tuple[Path, Batch]]:
    """Read the files in a fixed, mixed order, so that any part has every class."""
    root = os.path.commonpath([file.absolute() for file in classes])

    def place(file: Path) -> bytes:
        return hashlib.sha256(os.fsencode(file.absolute().relative_to(root))).digest()

    for file, batch in read_files(sorted(classes, key=place), decoding):
        yield file, replace(batch, labels=np.full(len(batch), classes[file], dtype=np.int64))


def read_labelled_folder(
    path: Path, decoding: DecodeSettings, classes: Sequence[str] | None = None
) -> Iterator[tuple[Path, Batch]]:
    """Read a folder that is known to be labelled: by a CSV in it, or as `<class>/<file>`."""
    if not path.is_dir():
        raise UsageError(f"{path}: not a folder")
    listed = listed_classes(path, decoding.with_classes(tuple(classes or ())))
    return read_classified(listed or folder_classes(path, classes), decoding)


def subfolders(path: Path) -> list[str]:
    """Those that hold files."""
    parts = (file.relative_to(path).parts for file in expand([path]))
    return sorted({each[0] for each in parts if len(each) > 1})


def numbers_of(folders: Sequence[str]) -> dict[str, int] | None:
    """Each folder's number, if all are named like `3` or `class-3`."""
    matches = {name: match for name in folders if (match := _NUMBERED.fullmatch(name))}
    numbers = {name: int(match[1]) for name, match in matches.items()}
    return numbers if len(numbers) == len(folders) else None


def folder_classes(path: Path, classes: Sequence[str] | None) -> Classes:
    """Without `classes`, numbered folders are those classes, and others count in sorted order."""
    if not (folders := subfolders(path)):
        raise UsageError(f"{path}: has no folder of images for each class")
    if classes is None:
        numbers = numbers_of(folders) or {name: n for n, name in enumerate(folders)}
    else:
        numbers = {name: _class_of(path / name, classes) for name in folders}
    files = (file for file in expand([path]) if file.parent != path)
    return {file: numbers[file.relative_to(path).parts[0]] for file in files}


def listed_classes(path: Path, decoding: DecodeSettings) -> Classes | None:
    """What a CSV of file names and labels says. `path` is that CSV, or the folder that holds it."""
    beside = sorted(path.iterdir()) if path.is_dir() else [path]
    tables = [file for file in beside if _lists_files(file, decoding)]
    if not tables:
        return None
    if len(tables) > 1:
        names = listing(table.name for table in tables)
        raise UsageError(f"{path}: {names} all list labels; name one in place of the folder")
    files = [file for file in expand([tables[0].parent]) if _is_binary(file)]
    if not files:
        return None
    try:
        classes = _read_listing(tables[0], files, decoding)
    except BadRecord as error:
        if path.is_dir() and _names_a_subfolder(tables[0]):
            return None
        raise BadRecord(error.cause, f"{tables[0]}: {error}") from None
    if path.is_dir() and (others := [file for file in files if file not in classes]):
        log.warning(f"{tables[0]} has no label for {len(others):,} files, such as {others[0]}")
    return classes


def _class_of(folder: Path, classes: Sequence[str]) -> int:
    index = named_class(folder.name, classes)
    if index is None and (numbered := _NUMBERED.fullmatch(folder.name)):
        index = int(numbered[1])
    if index is None or index >= len(classes):
        raise UsageError(f"{folder}: not one of the model's classes: {listing(classes)}")
    return index


def _kind(file: Path) -> Format:
    try:
        with file.open("rb") as opened:
            return recognise(opened.read(HEAD_BYTES))
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None


def _is_binary(file: Path) -> bool:
    return _kind(file) in (Format.IMAGE, Format.NPY, Format.NPZ, Format.SAFETENSORS)


def _lists_files(file: Path, decoding: DecodeSettings) -> bool:
    """A table that holds the inputs themselves may have such columns too."""
    is_table = file.suffix.lower() in (".csv", ".tsv", ".txt") and not file.name.startswith(".")
    if decoding.features or not (is_table and file.is_file() and _kind(file) is Format.TEXT):
        return False
    with file.open("rb") as opened:
        try:
            table = _open_listing(opened)
            return table.column("text", *decoding.input_names) in (
                None,
                table.column(*FILE_COLUMNS),
            )
        except BadRecord:
            return False


def _open_listing(file: IO[bytes]) -> CsvFile:
    first = _HEADLESS.fullmatch(file.readline(HEAD_BYTES))
    file.seek(0)
    header = f"file{first[1].decode()}label" if first else None
    return CsvFile(file, [FILE_COLUMNS, LABEL_COLUMNS], _FORM, header)


def _names_a_subfolder(path: Path) -> bool:
    """A table beside folders of classes may only repeat or explain their names."""
    with path.open("rb") as opened:
        cells = {cell for row in islice(_open_listing(opened).rows(), 1) for cell in row.cells}
    return not cells.isdisjoint(subfolders(path.parent))


def _read_listing(path: Path, files: Collection[Path], decoding: DecodeSettings) -> Classes:
    known: dict[str, list[Path]] = {}
    for file in files:
        relative = file.relative_to(path.parent)
        forms = (relative, relative.with_suffix(""), relative.name, relative.stem)
        for form in {_composed(str(form)) for form in forms}:
            known.setdefault(form, []).append(file)
    classes: dict[Path, int] = {}
    with path.open("rb") as opened:
        table = _open_listing(opened)
        columns = table.column(*FILE_COLUMNS) or 0, table.column(*LABEL_COLUMNS) or 0
        for line, cells, _, fault in table.rows(1 + max(columns)):
            if fault:
                raise fault
            name, label = (cells[column].strip() for column in columns)
            try:
                index = class_index(label, decoding.class_names)
                if classes.setdefault(_find(name, known, path.parent), index) != index:
                    raise BadRecord(Cause.BAD_LABELS, f"{brief(name)} has another label further up")
            except BadRecord as error:
                raise BadRecord(error.cause, f"line {line}: {error}") from None
    if not classes:
        raise BadRecord(Cause.EMPTY, "the table has no rows")
    return classes


def _find(name: str, known: Mapping[str, list[Path]], folder: Path) -> Path:
    """By its path from the CSV's folder or from further up, or by name, perhaps without suffix."""
    parts = PurePath(_composed(name).replace("\\", "/")).parts
    for start in range(max(len(parts) - 32, 0), len(parts)):
        tail = "/".join(parts[start:])
        found = known.get(tail, [])
        if len(exact := [file for file in found if file == folder / tail] or found) > 1:
            raise BadRecord(
                Cause.BAD_LABELS, f"{len(exact)} files are named {brief(name)}; give its path"
            )
        if exact:
            return exact[0]
    raise BadRecord(Cause.BAD_LABELS, f"no image or array beside it is named {brief(name)}")


def _composed(name: str) -> str:
    """macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)
