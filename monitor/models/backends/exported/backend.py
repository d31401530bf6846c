"""The backend of a graph that is measured by pausing at each scored layer."""

from collections.abc import Mapping

from monitor.config.manifest import ModelEntry
from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats
from monitor.models.backends.aligner import PassAligner
from monitor.models.backends.base import MeasuredPass
from monitor.models.backends.exported.graph import Graph, WatchedGraph
from monitor.models.backends.exported.ports import Ports
from monitor.models.backends.exported.runner import GraphRunner
from monitor.models.backends.recorder import Recorder
from monitor.models.inputs.feed import Feed


class ExportedBackend:
    module = None

    def __init__(
        self, name: str, entry: ModelEntry, graph: Graph, watched: WatchedGraph, rank_ratio: float
    ) -> None:
        self._ports = Ports(name, graph.ports, entry.layout == "NHWC")
        self._runner = GraphRunner(name, graph, watched, self._ports)
        self._rank_ratio = rank_ratio
        self.version = graph.version
        self.layers = watched.layers
        self.signature = self._ports.signature

    def measure(self, feed: Feed, wants_output: bool) -> MeasuredPass:
        recorder = Recorder(feed, self._rank_ratio, None)
        output = self._runner.run(feed, recorder, wants_output)
        return MeasuredPass(recorder.readings, output)

    def run(self, feed: Feed) -> object:
        return self._runner.run(feed)

    def aligner(self, wanted: Mapping[str, tuple[Floats, Floats]]) -> PassAligner:
        return PassAligner(self._runner.run, wanted, self._rank_ratio)

    def gradient_weights(self, shape: tuple[int, ...], relative: bool) -> dict[str, float]:
        raise ModelError("an exported model has no gradients; give drift.weights as numbers")
