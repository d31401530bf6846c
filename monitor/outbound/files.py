"""Files in a folder or under a URL that fsspec knows, such as s3://."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from monitor.outbound.stores import as_outage


def put_files(files: Sequence[Path], location: str) -> None:
    """Copy the first file to `location` and the others beside it. Each appears whole, it last."""
    with as_outage(f"cannot write {location}"):
        store, path = url_to_fs(location)
        folder = posixpath.dirname(path)
        store.makedirs(folder, exist_ok=True)
        for file in reversed(files):
            hidden = f"{folder}/.{file.name}.new"
            store.put_file(str(file), hidden)
            store.mv(hidden, f"{folder}/{file.name}")


def get_files(location: str, folder: Path) -> Path:
    """Copy a file, with its external data, and return the copy."""
    with as_outage(f"cannot read {location}"):
        store, path = url_to_fs(location)
        for each in {path, *_family(store, path)}:
            store.get_file(each, str(folder / posixpath.basename(each)))
        return Path(folder, posixpath.basename(path))


def remove_files(location: str, *, with_folder: bool) -> None:
    with as_outage(f"cannot remove {location}"):
        store, path = url_to_fs(location)
        for each in _family(store, path):
            store.rm_file(each)
        if with_folder and store.isdir(folder := posixpath.dirname(path)):
            store.rmdir(folder)


def _family(store: AbstractFileSystem, path: str) -> list[str]:
    """The file, and an ONNX file's external data."""
    return [each for each in (path, f"{path}.data") if store.exists(each)]
