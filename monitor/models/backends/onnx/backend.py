"""The backend of an ONNX model, which takes moments inside the graph whenever it can."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from monitor.config.manifest import ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.models.backends.base import MeasuredPass, SamplesMixed
from monitor.models.backends.exported.backend import ExportedBackend
from monitor.models.backends.exported.graph import Inputs
from monitor.models.backends.exported.runner import sizes_of
from monitor.models.backends.onnx.graph import OnnxGraph
from monitor.models.backends.onnx.moments import NewNodes, add_moments
from monitor.models.backends.onnx.session import Session
from monitor.models.backends.onnx.stages import StagedGraph
from monitor.models.backends.onnx.taps import find_tensor_taps
from monitor.models.inputs.feed import Feed
from monitor.models.moments.readings import LayerReading

_CACHED_VALUES = 160_000
"""Input values in one call, for each thread: one image of 224 × 224, whose tensors stay cached."""


class OnnxBackend(ExportedBackend):
    def __init__(
        self,
        name: str,
        entry: ModelEntry,
        path: Path,
        drift: DriftSettings,
        compute: ComputeSettings,
    ) -> None:
        self._graph = graph = OnnxGraph(path, compute.device)
        self.topology = graph.topology
        self.taps = find_tensor_taps(graph.topology, drift.layers, drift.first_layers)
        staged = StagedGraph(graph, self.taps)
        super().__init__(name, entry, graph, staged, drift.rank_ratio)
        self._added = NewNodes()
        self._moments = add_moments(self._added, graph.topology, self.taps)
        self._sessions: dict[bool, Session] = {}
        self._inner: dict[str, Session] = {}
        # Truncation and padding need the tensors themselves, and tokens nearly always come padded.
        self._needs_tensors = drift.rank_ratio < 1 or self.signature.takes_ids
        # Now, so that a graph that ONNX Runtime refuses is refused when it is loaded.
        if self._needs_tensors:
            staged.prepare()
        else:
            self._session(compute.outputs and entry.outputs != "none")

    def measure(self, feed: Feed, wants_output: bool) -> MeasuredPass:
        if self._needs_tensors or feed.real is not None:
            return super().measure(feed, wants_output)
        cached = max(1, _CACHED_VALUES * torch.get_num_threads() * len(feed) // feed.size)
        calls = self._ports.calls(feed, cached if self._graph.device == "cpu" else None)
        session = self._session(wants_output)
        with self._runner.blaming(feed):
            results = [session.run(call) for call in calls]
        readings = list(self._readings(results, sizes_of(calls), len(feed)))
        if not wants_output:
            return MeasuredPass(readings, None)
        outputs = [[result[name] for name in self._graph.outputs] for result in results]
        return MeasuredPass(readings, self._runner.joined(outputs, calls, len(feed)))

    def tensor(self, name: str, feed: Feed) -> torch.Tensor:
        """One of the graph's inner tensors, whose first axis should be that of the samples."""
        if name not in self._inner:
            self._inner[name] = self._graph.open([], [name])
        calls = self._ports.calls(feed)
        with self._runner.blaming(feed):
            return torch.cat([self._inner[name].run(call)[name] for call in calls])[: len(feed)]

    def _readings(
        self, results: Sequence[Inputs], sizes: Sequence[int], samples: int
    ) -> Iterator[LayerReading]:
        for tap, names in zip(self.taps, self._moments, strict=True):
            mean, squares = (
                np.concatenate([result[name].numpy() for result in results], dtype=float)
                for name in (names.mean, names.squares)
            )
            mean, squares = (x.reshape(x.shape[:2]) for x in (mean, squares))
            with np.errstate(invalid="ignore"):  # infinities are refused later
                var = np.maximum(squares - names.excess * mean**2, 0)
            if len(mean) == sum(sizes):
                mean, var = mean[:samples], var[:samples]
            elif samples > 1:
                raise SamplesMixed
            count = int(results[0][names.counts])
            yield LayerReading(tap.layer.name, count, *map(torch.from_numpy, (mean, var)))

    def _session(self, wants_output: bool) -> Session:
        """Without the outputs, the graph is cut after the last scored layer."""
        if wants_output not in self._sessions:
            outputs = [
                name for each in self._moments for name in (each.counts, each.mean, each.squares)
            ]
            outputs += self._graph.outputs if wants_output else []
            self._sessions[wants_output] = self._graph.open(self._added.nodes, outputs)
        return self._sessions[wants_output]
