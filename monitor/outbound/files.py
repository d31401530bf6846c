"""Files in a folder or under a URL that fsspec knows, such as s3://."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from monitor.domain.errors import Refused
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


def folder_beside(location: str) -> str:
    """Where `put_folder` copies to."""
    return f"{location}.folder"


def put_folder(original: str, location: str) -> None:
    """Copy the folder `original`, with the file at `location` in place of its own of that kind."""
    suffix = posixpath.splitext(location)[1]
    with TemporaryDirectory() as temporary:
        copy, own = Path(temporary, "copy"), Path(temporary, "own")
        own.mkdir()
        new = get_files(location, own)
        with as_outage(f"cannot read {original}"):
            store, root = url_to_fs(original)
            root = root.rstrip("/")
            names = {path: _within(root, path) for path in store.find(root) if path[-1] != "/"}
            if len(old := [name for name in names.values() if name.endswith(suffix)]) != 1:
                raise Refused(f"{original} should hold one {suffix} file, but holds {len(old)}")
            for path, name in names.items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                if name != old[0]:
                    store.get_file(path, str(copy / name))
        new.replace(copy / old[0])
        for data in own.iterdir():  # the graph names its external data
            data.replace((copy / old[0]).with_name(data.name))
        for file in sorted(path for path in copy.rglob("*") if path.is_file()):
            put_files([file], f"{folder_beside(location)}/{file.relative_to(copy).as_posix()}")


def remove_files(location: str, *, with_folder: bool) -> None:
    with as_outage(f"cannot remove {location}"):
        store, path = url_to_fs(location)
        for each in _family(store, path):
            store.rm_file(each)
        if store.isdir(folder_beside(path)):
            store.rm(folder_beside(path), recursive=True)
        if with_folder and store.isdir(folder := posixpath.dirname(path)):
            store.rmdir(folder)


def _within(root: str, path: str) -> str:
    """A lone file stands for a folder that holds only it."""
    name = posixpath.basename(path) if path == root else path.removeprefix(f"{root}/")
    if ".." in name.split("/") or name.startswith("/"):
        raise Refused(f"the object {path!r} cannot be copied, since its name leaves its folder")
    return name


def _family(store: AbstractFileSystem, path: str) -> list[str]:
    """The file, and an ONNX file's external data."""
    return [each for each in (path, f"{path}.data") if store.exists(each)]
