"""Which backend runs a manifest's entry."""

from pathlib import Path

from monitor.config.manifest import ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.models.backends.base import Backend
from monitor.models.backends.eager.backend import EagerBackend


def open_backend(
    name: str, entry: ModelEntry, folder: Path, drift: DriftSettings, compute: ComputeSettings
) -> Backend:
    """`folder` holds the manifest's code. Raises `ModelError`."""
    return EagerBackend(name, entry, folder, drift, compute)
