"""Putting derived models' whole checkpoints where servers read them, and taking them away."""

import posixpath
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.config.stream.swap import SwapSettings
from monitor.domain.derived import DerivedModel, version_number
from monitor.outbound.deadline import DeadlineCaller
from monitor.outbound.files import put_files, remove_files
from monitor.runtime.stream import Stream
from monitor.telemetry.pulse import waiting_for

_IN_REPOSITORY = "model.onnx"


def location(swap: SwapSettings, name: str, suffix: str, time: datetime) -> str:
    """For Triton, the output is the model's folder in its repository."""
    assert swap.adapt is not None
    if swap.target and swap.target.type == "triton":
        return f"{swap.adapt.output}/{version_number(time)}/{_IN_REPOSITORY}"
    return f"{swap.adapt.output}/{name.replace('/', '-')}{suffix}"


def is_in_repository(model: DerivedModel) -> bool:
    """Triton may serve the highest version that it finds, so such a file waits for its swap."""
    return model.weights.endswith(f"/{model.number}/{_IN_REPOSITORY}")


class Checkpoints:
    """One stream's. Both methods raise `Unavailable`."""

    def __init__(self, stream: Stream) -> None:
        self._zoo, self._timeout = stream.scorers.zoo, stream.settings.compute.load_timeout
        self._caller = DeadlineCaller("swap.adapt.output", self._timeout)

    def write(self, model: DerivedModel) -> None:
        """Harmless when repeated. Also raises `ModelError`."""

        def write() -> None:
            with TemporaryDirectory() as folder:
                path = Path(folder, posixpath.basename(model.weights))
                if files := self._zoo.write(model.name, path):
                    put_files(files, model.weights)

        with waiting_for(f"{model.name} to be written", self._timeout):
            self._caller.call(write)

    def remove(self, model: DerivedModel) -> None:
        with waiting_for(f"{model.name} to be removed", self._timeout):
            self._caller.call(
                lambda: remove_files(model.weights, with_folder=is_in_repository(model))
            )
