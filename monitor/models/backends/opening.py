"""Which backend runs a manifest's entry."""

import importlib
from pathlib import Path

from torch import nn

from monitor.config.manifest import ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.models.backends.base import Backend
from monitor.models.backends.eager.backend import EagerBackend
from monitor.models.backends.exported.backend import ExportedBackend
from monitor.models.backends.exported.files import is_program
from monitor.models.backends.exported.module import ExportedModule
from monitor.models.backends.program.graph import ProgramGraph
from monitor.models.backends.program.layers import WatchedProgram
from monitor.models.factories import explained


def open_backend(
    name: str, entry: ModelEntry, folder: Path, drift: DriftSettings, compute: ComputeSettings
) -> Backend:
    """`folder` holds the manifest's code. Raises `ModelError`."""
    if entry.exported is None:
        return EagerBackend(name, entry, folder, drift, compute)
    if is_program(entry.exported):
        graph = ProgramGraph(entry.exported, compute.device)
        watched = WatchedProgram(graph, drift.layers, drift.first_layers)
        return ExportedBackend(name, entry, graph, watched, drift.rank_ratio)
    require_onnx()
    from monitor.models.backends.onnx.backend import OnnxBackend

    return OnnxBackend(name, entry, entry.exported, drift, compute)


def open_module(exported: Path, device: str) -> nn.Module:
    """An exported model to serve, with the output that `instrument` added. Raises `ModelError`."""
    if is_program(exported):
        return ExportedModule(ProgramGraph(exported, device))
    require_onnx()
    from monitor.models.backends.onnx.graph import OnnxGraph

    graph = OnnxGraph(exported, device, keep_moments=True)
    _ = graph.session  # now, and not at the first request
    return ExportedModule(graph)


def require_onnx() -> None:
    with explained("ONNX is not available"):
        importlib.import_module("onnx")
        importlib.import_module("onnxruntime")
