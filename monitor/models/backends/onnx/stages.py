"""An ONNX graph cut at each scored tensor, so that a pass can show it and have it replaced."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from onnx import NodeProto

from monitor.models.backends.exported.graph import Inputs, Steps
from monitor.models.backends.onnx.graph import OnnxGraph
from monitor.models.backends.onnx.moments import NewNodes
from monitor.models.backends.onnx.session import Session
from monitor.models.backends.onnx.taps import TensorTap
from monitor.models.backends.onnx.topology import needed, reads


class _Stage(NamedTuple):
    session: Session | None  # None if earlier stages have done all its work
    needed_later: frozenset[str]


class StagedGraph:
    """Its sessions are made at the first pass, since many streams never need them."""

    def __init__(self, graph: OnnxGraph, taps: Sequence[TensorTap]) -> None:
        self._graph = graph
        self._taps = taps
        self.layers = list({tap.layer.name: tap.layer for tap in taps}.values())
        self._nodes, self._shown = _rewired(graph.topology.nodes, taps)

    def prepare(self) -> None:
        """Make the sessions now. Raises `ModelError`."""
        _ = self._stages

    def steps(self, inputs: Inputs, wants_output: bool) -> Steps:
        values = dict(inputs)
        *stages, last = self._stages
        for stage, tap, shown in zip(stages, self._taps, self._shown, strict=True):
            values |= stage.session.run(values) if stage.session else {}
            if (replacement := (yield tap.layer, values[shown])) is not None:
                values[shown] = replacement
            values = {name: x for name, x in values.items() if name in stage.needed_later}
        if not wants_output:
            return []
        values |= last.session.run(values) if last.session else {}
        return [values[name] for name in self._graph.outputs]

    @cached_property
    def _stages(self) -> list[_Stage]:
        topology = self._graph.topology
        described = list(topology.inputs)
        known = {each.name for each in described}
        wanted = [*([name] for name in self._shown), self._graph.outputs]
        parts = []
        for names in wanted:
            parts.append(nodes := needed(self._nodes, names, known))
            # What depends on no input is left for each stage to work out once, as it loads.
            for node in nodes:
                if not known.isdisjoint(reads(node)):
                    known.update(filter(None, node.output))
        stages = []
        for index, (nodes, names) in enumerate(zip(parts, wanted, strict=True)):
            later = {name for part in parts[index + 1 :] for node in part for name in reads(node)}
            later = known & later.union(*wanted[index + 1 :])
            made = [name for node in nodes for name in node.output]
            session = None
            if outputs := [name for name in made if name in later or name in names]:
                model = topology.model(nodes, outputs, described)
                session = Session(model, topology.file.tensors, self._graph.device, pooled=False)
                described += session.described_outputs()
            stages.append(_Stage(session, frozenset(later)))
        return stages


def _rewired(
    nodes: Sequence[NodeProto], taps: Sequence[TensorTap]
) -> tuple[list[NodeProto], list[str]]:
    """Give each tap's readers a copy of its tensor, in floats. Also returns the copies' names."""
    add, shown = NewNodes(), []
    after: dict[str, list[NodeProto]] = {}
    renamed: dict[tuple[str, str], str] = {}
    for tap in taps:
        start = len(add.nodes)
        copy = add("DequantizeLinear" if tap.quantised else "Identity", tap.tensor, *tap.quantised)
        shown.append(copy)
        copy = add("QuantizeLinear", copy, *tap.quantised) if tap.quantised else copy
        after.setdefault(tap.tensor, []).extend(add.nodes[start:])
        renamed |= {(reader.output[0], tap.tensor): copy for reader in tap.readers}
    made = {name for node in nodes for name in node.output}
    rewired = [node for name, added in after.items() if name not in made for node in added]
    for node in nodes:
        copied = NodeProto()
        copied.CopyFrom(node)
        copied.input[:] = [renamed.get((node.output[0], name), name) for name in node.input]
        rewired += [copied, *(added for name in node.output for added in after.get(name, ()))]
    return rewired, shown
