"""A torch module from a factory, run eagerly with hooks on its scored layers."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from monitor.config.manifest import ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.moments import Floats
from monitor.models.backends.aligner import PassAligner
from monitor.models.backends.base import Aligner, MeasuredPass
from monitor.models.backends.eager.gradients import gradient_weights
from monitor.models.backends.eager.runner import Runner, restarting
from monitor.models.backends.eager.signature import signature_of
from monitor.models.backends.eager.taps import find_taps
from monitor.models.backends.recorder import Done, Recorder
from monitor.models.factories import build, explained, resolve
from monitor.models.inputs.feed import Feed
from monitor.models.version import unwrap, version_of
from monitor.models.weights import check_finite, load_weights

_KNOWN_SHAPES = 256


class EagerBackend:
    def __init__(
        self,
        name: str,
        entry: ModelEntry,
        folder: Path,
        drift: DriftSettings,
        compute: ComputeSettings,
    ) -> None:
        self.module = module = unwrap(build(entry.factory, entry.args, folder))
        with explained("its weights cannot be loaded"):
            if entry.weights:
                load_weights(module, entry.weights, entry.weights_key)
            check_finite(module)
        self.version = version_of(module)
        self.layers = find_taps(module, drift.layers)[: drift.first_layers]
        adapter = resolve(entry.adapter, folder) if entry.adapter else None
        self.signature = signature_of(module, adapter)
        self._runner = Runner(name, module, self.layers, adapter, compute)
        self._rank_ratio = drift.rank_ratio
        self._stoppable_shapes: set[tuple[tuple[int, ...], ...]] = set()

    def measure(self, feed: Feed, wants_output: bool) -> MeasuredPass:
        return restarting(partial(self._measure, wants_output=wants_output), feed)

    def run(self, feed: Feed) -> object:
        return restarting(self._runner.run, feed)

    def differentiate(self, feed: Feed) -> object:
        return self._runner.differentiate(feed)

    def aligner(self, wanted: Mapping[str, tuple[Floats, Floats]]) -> Aligner:
        return _RestartingAligner(PassAligner(self._runner.run, wanted, self._rank_ratio))

    def gradient_weights(self, shape: tuple[int, ...], relative: bool) -> dict[str, float]:
        return gradient_weights(self._runner, self.layers, shape, relative)

    def _measure(self, feed: Feed, wants_output: bool) -> MeasuredPass:
        stops = not wants_output and feed.shapes in self._stoppable_shapes
        recorder = Recorder(feed, self._rank_ratio, len(self.layers) if stops else None)
        try:
            output = self._runner.run(feed, recorder)
        except Done:
            output = None
        # Later passes may stop early only if this shape is accepted and the route looks fixed.
        each_ran_once = len(recorder.readings) == len(recorder.layers) == len(self.layers)
        if each_ran_once and len(self._stoppable_shapes) < _KNOWN_SHAPES:
            self._stoppable_shapes.add(feed.shapes)
        return MeasuredPass(recorder.readings, output)


class _RestartingAligner:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner

    def run(self, feed: Feed, learn: bool) -> object:
        return restarting(partial(self._aligner.run, learn=learn), feed)

    def moves(self) -> dict[str, tuple[Floats, Floats]]:
        return self._aligner.moves()
