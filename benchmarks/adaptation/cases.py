"""One shifted window, each way of adapting to it, and their accuracy on fresh images."""

import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from safetensors.numpy import save

from benchmarks.adaptation import peers
from benchmarks.common.images import Images
from benchmarks.tasks.passes import scorers_for
from benchmarks.tasks.task import Task
from monitor.domain.records import Batch
from monitor.scoring.adapting.derive import choose
from monitor.scoring.adapting.usable import NotAdapted
from monitor.scoring.calibration import calibrate

MIN_GAIN = 0.02  # the default of swap.min_accuracy_gain
LABELS = 128
_PEERS = {"adabn": peers.adabn, "tent": peers.tent}
_BUDGET = timedelta(hours=1)  # so that a loaded machine gives the same figures


class Rig:
    """A task's model, calibrated on its reference."""

    def __init__(self, task: Task, reference: int, zoo: Path | None = None) -> None:
        self.task, self.name = task, task.name
        self._reference = [Batch(task.reference.inputs, task.reference.labels)[:reference]]
        self._scorers = scorers_for(task.manifest(), cached=False)
        self._scorers.baselines[self.name] = calibrate(
            self._scorers.get(self.name), self._reference
        )
        self._model = self._scorers.zoo.load(self.name)
        self._zoo = scorers_for(zoo, cached=False).zoo if zoo else None
        # The peers get a network without the monitor's hooks.
        self._network = self._scorers.zoo.derive(self.name, self.name, save({})).module
        for module in self._network.modules():
            module._forward_pre_hooks.clear()

    @property
    def usual_accuracy(self) -> float:
        return self._scorers.baselines[self.name].accuracy

    def run(self, shift: str, mix: str, sizes: tuple[int, int], ways: Sequence[str]) -> dict:
        """`sizes` are those of the window and of the fresh images, which share one class mix."""
        rng = np.random.default_rng(crc32(f"{self.name} {shift} {mix}".encode()))
        drawn = self.task.shifts[shift].draw(sum(sizes), mix, rng)
        window, fresh = drawn[: sizes[0]], drawn[sizes[0] :]
        seen = {x.tobytes() for x in window.inputs}  # a small pool repeats its images
        fresh = fresh[np.flatnonzero([x.tobytes() not in seen for x in fresh.inputs])]
        inputs, test = self._tensor(window), self._tensor(fresh)

        def accuracy(network: torch.nn.Module) -> float:
            return float((peers.predictions(network, test).numpy() == fresh.labels).mean())

        started = time.process_time()
        parent = accuracy(self._network)
        forward = (time.process_time() - started) * len(window) / len(fresh)
        row = {"model": self.name, "family": self.task.family, "shift": shift, "mix": mix}
        row |= {"fresh": len(fresh), "usual": self.usual_accuracy, "parent": parent}
        for way in ways:
            if way in _PEERS:
                row[way] = {"accuracy": accuracy(_PEERS[way](self._network, inputs))}
            elif way == "zoo":
                row[way] = {"accuracy": self._best_of_zoo(window, fresh)}
            else:
                row[way] = self._ours(way, window, fresh, forward) or {"accuracy": parent}
        return row

    def _ours(self, way: str, window: Images, fresh: Images, forward: float) -> dict | None:
        labelled = LABELS if way == "labels" else 0
        batches = [Batch(window.inputs, window.labels)[:labelled], Batch(window.inputs)[labelled:]]
        reference = (lambda: self._reference) if way == "reference" else None
        started = time.process_time()
        try:
            episode, verdict = choose(
                self._scorers, self.name, batches, reference, _BUDGET, MIN_GAIN
            )
        except NotAdapted:
            return None
        passes = (time.process_time() - started) / forward
        log_probs = episode.classify(verdict.attempt.changes, [Batch(fresh.inputs)])
        accuracy = float((log_probs.argmax(axis=1) == fresh.labels).mean())
        made = {"method": verdict.attempt.method, "reason": str(verdict), "passes": passes}
        return {"accuracy": accuracy, **made}

    def _best_of_zoo(self, window: Images, fresh: Images) -> float:
        """Chosen with the window's labels, so no selection could do better but by luck."""

        def accuracy(name: str, images: Images) -> float:
            model = self._zoo.load(name)
            predictions = peers.predictions(model.module, self._tensor(images))
            return float((predictions.numpy() == images.labels).mean())

        return accuracy(max(self._zoo.entries, key=lambda name: accuracy(name, window)), fresh)

    def _tensor(self, images: Images) -> torch.Tensor:
        feeds = self._model.feeds([Batch(images.inputs)])
        inputs = torch.cat([next(iter(feed.inputs.values())) for feed in feeds])
        return inputs.contiguous(memory_format=torch.channels_last)
