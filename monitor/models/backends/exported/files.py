"""Telling the kinds of exported file apart, without loading any of them."""

import zipfile
from pathlib import Path

from monitor.domain.errors import ModelError

CONVERT_TORCHSCRIPT = (
    "is a TorchScript archive, which holds code and which torch no longer runs. Export the "
    "original network with torch.onnx.export or torch.export, and name that file as `exported`. "
    "If only this file is left, an older torch converts it: "
    "torch.onnx.export(torch.jit.load(path), (example,), 'model.onnx', dynamo=False)"
)


def is_program(path: Path) -> bool:
    """Whether it is a `.pt2` program, or else may be ONNX. Raises `ModelError` if it is neither.

    Loading a program can run pickle, so a file of any other name is never taken for one.
    """
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer; fetch the file with `git lfs pull`")
    members = _members(path)
    if {"constants.pkl", "data.pkl"} <= members:
        raise ModelError(f"{path} {CONVERT_TORCHSCRIPT}")
    if "data.pkl" in members or start[8:9] == b"{":
        raise ModelError(f"{path} holds weights and no graph; name it as `weights`, with a factory")
    if members and path.suffix != ".pt2":
        raise ModelError(f"{path} is a zip archive, not ONNX; an exported program must end in .pt2")
    if not members and path.suffix == ".pt2":
        raise ModelError(f"{path} is cut short, or was not written by torch.export.save")
    return bool(members)


def _members(path: Path) -> set[str]:
    """The names in a zip archive, without the one folder in which torch puts them all."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.split("/", 1)[-1] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return set()
