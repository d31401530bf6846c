"""The models and pictures of each role, behind the product's scorer."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.tasks import cifar, imagenet, office, passes
from benchmarks.tasks.task import Role, Shift, Task
from monitor.domain.moments import Measurement
from monitor.domain.records import Batch
from monitor.models.moments.slicing import concatenate
from monitor.scoring.calibration import calibrate
from monitor.scoring.ports import Model
from monitor.scoring.scorer import Scorer


def tasks(data: Path, role: Role) -> Iterator[Task]:
    small = cifar.zoos(data, role)[0].task("vgg" if role == "choose" else "resnet")
    yield Task("CIFAR-10", small.name, small.entry, small.reference, small.shifts, 256, 2)
    if role == "choose":
        photos, entry = office.load(data, "Caltech"), next(office.tasks(data, "report")).entry
    else:
        photos, entry = imagenet.load(data, 160), imagenet.resnet("resnet18")
    yield Task("photos", f"photos-{role}", entry, photos[:500], {"clean": Shift(photos[500:])}, 64)


def calibrated(task: Task) -> Scorer:
    """Without labels, so the classes are the model's own predictions."""
    scorers = passes.scorers_for(task.manifest())
    scorers.baselines[task.name] = calibrate(scorers.get(task.name), [Batch(task.reference.inputs)])
    return Scorer(RememberingModel(scorers.zoo.load(task.name), task), scorers)


class RememberingModel:
    """Measures each clean picture once, since hundreds of windows share them."""

    def __init__(self, model: Model, task: Task) -> None:
        self._model = model
        pool = task.shifts["clean"].pool.inputs
        self._rows = {_digest(image): row for row, image in enumerate(pool)}
        self._clean = concatenate(
            [model.measure([Batch(pool[at : at + 100])]) for at in range(0, len(pool), 100)]
        )

    def __getattr__(self, name: str) -> object:
        return getattr(self._model, name)

    def measure(self, batches: Sequence[Batch]) -> Measurement:
        parts = []
        for batch in batches:
            rows = [self._rows.get(_digest(image)) for image in batch.inputs]
            parts.append(self._model.measure([batch]) if None in rows else self._clean[rows])
        return concatenate(parts)


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha1(image.tobytes()).digest()
