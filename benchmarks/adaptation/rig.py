"""One shifted window, each way of adapting to it, and their accuracy on fresh images."""

import time
from datetime import timedelta
from zlib import crc32

import numpy as np
import torch
from safetensors.numpy import save

from benchmarks.adaptation import peers
from benchmarks.adaptation.cases import Case, Suite
from benchmarks.common.images import Images
from benchmarks.common.training import DEVICE
from benchmarks.tasks.passes import scorers_for
from benchmarks.tasks.task import Shift
from monitor.config.stream.swap import SwapSettings
from monitor.domain.records import Batch
from monitor.scoring.adapting.derive import choose
from monitor.scoring.adapting.usable import NotAdapted
from monitor.scoring.calibration import calibrate

LABELS = 128
_PEERS = {"adabn": peers.adabn, "tent": peers.tent}
_BUDGET = timedelta(hours=1)  # so that a loaded machine gives the same figures


class Rig:
    """A task's model, calibrated on its labelled reference. Adaptation reads no rehearsal."""

    def __init__(self, suite: Suite) -> None:
        self._task, self._name = suite.task, suite.task.name
        self._reference = Batch(suite.task.reference.inputs, suite.task.reference.labels)
        self._scorers = scorers_for(suite.task.manifest(), cached=False)
        scorer = self._scorers.get(self._name)
        self._scorers.baselines[self._name] = calibrate(scorer, [self._reference], lambda _: ())
        self._zoo = scorers_for(suite.zoo, cached=False).zoo if suite.zoo else None
        # The peers get a network without the monitor's hooks.
        self._network = self._scorers.zoo.derive(self._name, self._name, save({})).module
        for module in self._network.modules():
            module._forward_pre_hooks.clear()

    def run(self, case: Case) -> dict:
        window, fresh = self._draw(case)
        inputs, test = self._tensor(window), self._tensor(fresh)
        started = time.process_time()
        parent = _accuracy(self._network, test, fresh)
        forward = (time.process_time() - started) * len(window) / len(fresh)
        row = {"family": self._task.family, "model": self._name, "device": DEVICE}
        row |= {"shift": case.shift, "mix": case.mix, "repeat": case.repeat}
        row |= {"window": len(window), "fresh": len(fresh), "parent": parent}
        row["usual"] = self._scorers.baselines[self._name].accuracy
        for way in case.ways:
            if way in _PEERS:
                row[way] = {"accuracy": _accuracy(_PEERS[way](self._network, inputs), test, fresh)}
            elif way == "zoo":  # chosen with the window's labels, so no selection could do better
                networks = (self._zoo.load(name).module for name in self._zoo.entries)
                best = max(networks, key=lambda network: _accuracy(network, inputs, window))
                row[way] = {"accuracy": _accuracy(best, test, fresh)}
            else:
                row[way] = {"accuracy": parent} | self._ours(way, window, fresh, forward)
        return row

    def _draw(self, case: Case) -> tuple[Images, Images]:
        """Both have one class mix. No image comes twice, so a small pool may give fewer."""
        shift, key = self._task.shifts[case.shift], f"{self._name} {case.shift} {case.mix}"
        rng = np.random.default_rng([crc32(key.encode()), case.repeat])
        # Row numbers stand in for the images, as pictures of one pixel.
        numbered = Images(np.arange(len(shift.pool))[:, None], shift.pool.labels)
        rows = np.unique(Shift(numbered).draw(sum(case.sizes), case.mix, rng).inputs)
        drawn = shift.pool[rng.permutation(rows)]
        drawn = Images(shift.change(drawn.inputs, rng), drawn.labels)
        cut = min(case.sizes[0], round(len(drawn) * 2 / 3))
        return drawn[:cut], drawn[cut:]

    def _ours(self, way: str, window: Images, fresh: Images, forward: float) -> dict:
        labelled = LABELS if way == "labels" else 0
        batches = [Batch(window.inputs, window.labels)[:labelled], Batch(window.inputs)[labelled:]]
        reference = (lambda: [self._reference]) if way == "reference" else None
        started, min_gain = time.process_time(), SwapSettings().min_accuracy_gain
        try:
            episode, verdict = choose(
                self._scorers, self._name, batches, reference, _BUDGET, min_gain
            )
        except NotAdapted as why:
            return {"reason": str(why)}
        passes = (time.process_time() - started) / forward
        log_probs = episode.classify(verdict.attempt.changes, [Batch(fresh.inputs)])
        accuracy = float((log_probs.argmax(axis=1) == fresh.labels).mean())
        made = {"method": verdict.attempt.method, "reason": str(verdict), "passes": passes}
        return {"accuracy": accuracy, **made}

    def _tensor(self, images: Images) -> torch.Tensor:
        feeds = self._scorers.zoo.load(self._name).feeds([Batch(images.inputs)])
        inputs = torch.cat([next(iter(feed.inputs.values())) for feed in feeds])
        return inputs.to(DEVICE, memory_format=torch.channels_last)


def _accuracy(network: torch.nn.Module, inputs: torch.Tensor, images: Images) -> float:
    return float((peers.predictions(network, inputs).cpu().numpy() == images.labels).mean())
