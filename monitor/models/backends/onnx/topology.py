"""What feeds what in an ONNX graph, and the part of it that some tensors need."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

import onnx.shape_inference
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from monitor.models.backends.onnx.file import OnnxFile, subgraphs

Shape = tuple[int | None, ...]


class Topology:
    def __init__(self, file: OnnxFile) -> None:
        self.file = file
        graph = file.model.graph
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [each for each in graph.input if each.name not in self._initializers]
        self.outputs = [each for each in graph.output if each.type.HasField("tensor_type")]
        self.nodes = _in_order(graph.node)
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        self.live = {each.name for each in self.inputs}  # the tensors that depend on the inputs
        for node in self.nodes:
            for name in node.input:
                self.readers[name].append(node)
            if not self.live.isdisjoint(reads(node)):
                self.live.update(filter(None, node.output))
        inferred = onnx.shape_inference.infer_shapes(file.model, data_prop=True).graph
        described = (*inferred.value_info, *inferred.input, *inferred.output)
        self._shapes = {each.name: shape_of(each) for each in described}
        self._shapes |= {name: tuple(each.dims) for name, each in self._initializers.items()}

    def shape(self, name: str) -> Shape | None:
        return self._shapes.get(name)

    def made_by(self, name: str, *operators: str) -> NodeProto | None:
        node = self.producers.get(name)
        return node if node is not None and node.op_type in operators else None

    def read_by(self, name: str, *operators: str) -> NodeProto | None:
        return next(
            (node for node in self.readers.get(name, ()) if node.op_type in operators), None
        )

    def constant(self, name: str) -> NDArray[Any] | None:
        while copy := self.made_by(name, "Identity", "Cast"):
            name = copy.input[0]
        node = self.made_by(name, "Constant")
        tensor = attribute(node, "value") if node else self._initializers.get(name)
        return None if tensor is None else self.file.array(tensor)

    def model(
        self,
        nodes: Sequence[NodeProto],
        outputs: Iterable[str],
        inputs: Sequence[ValueInfoProto] | None = None,
    ) -> ModelProto:
        """A model of just these nodes, with the initializers that they read."""
        original, outputs = self.file.model, list(outputs)
        read = {name for node in nodes for name in reads(node)}.union(outputs)
        made = {name for node in nodes for name in node.output}.difference(outputs)
        graph = helper.make_graph(
            nodes,
            original.graph.name or "graph",
            [each for each in (self.inputs if inputs is None else inputs) if each.name in read],
            [ValueInfoProto(name=name) for name in outputs],
            [tensor for name, tensor in self._initializers.items() if name in read],
            value_info=[each for each in original.graph.value_info if each.name in made],
            sparse_initializer=original.graph.sparse_initializer,
        )
        # Before version 4, initializers had to be inputs too.
        version = max(original.ir_version, 4)
        return helper.make_model(graph, opset_imports=original.opset_import, ir_version=version)


def needed(
    nodes: Sequence[NodeProto], wanted: Iterable[str], known: Collection[str] = ()
) -> list[NodeProto]:
    """The nodes that lead from the known tensors to the wanted ones. They must be in order."""
    missing, kept = {name for name in wanted if name not in known}, []
    for node in reversed(nodes):
        if not missing.isdisjoint(node.output):
            kept.append(node)
            missing.update(name for name in reads(node) if name not in known)
    return kept[::-1]


def reads(node: NodeProto) -> Iterator[str]:
    """Its inputs, and the names that its branches and loop bodies may take from outside."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        yield from (name for inner in graph.node for name in reads(inner))


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(found, default)


def shape_of(value: ValueInfoProto) -> Shape | None:
    kind = value.type.tensor_type
    sizes = (each.dim_value if each.dim_value > 0 else None for each in kind.shape.dim)
    return tuple(sizes) if kind.HasField("shape") else None


def _in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """ONNX asks for this order, but ONNX Runtime does not, so its own tools write others."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    before = [{makers[name] for name in reads(node) if name in makers} for node in nodes]
    if all(max(each, default=-1) < index for index, each in enumerate(before)):
        return list(nodes)
    return [nodes[index] for index in TopologicalSorter(dict(enumerate(before))).static_order()]
