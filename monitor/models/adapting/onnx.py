"""The draft of an ONNX graph: the layers whose initializers can be rewritten."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from monitor.models.adapting.draft import BaseDraft, Derive, Pulse
from monitor.models.adapting.head import Head
from monitor.models.adapting.statistics import Folded, Norm, Tensors
from monitor.models.backends.onnx.backend import OnnxBackend
from monitor.models.backends.onnx.taps import TensorTap
from monitor.models.backends.onnx.topology import Topology, attribute
from monitor.models.inputs.feed import Feed
from monitor.models.model import LoadedModel

_AFTER_HEAD = (
    "Softmax",
    "LogSoftmax",
    "Sigmoid",
    "Identity",
    "Cast",
    "Flatten",
    "Reshape",
    "Squeeze",
)


class OnnxDraft(BaseDraft):
    def __init__(self, parent: LoadedModel, derive: Derive, pulse: Pulse) -> None:
        assert isinstance(parent.backend, OnnxBackend)
        graph, taps = parent.backend.topology, parent.backend.taps
        layers: dict[str, Norm | Folded] = {}
        tensors: dict[str, np.ndarray] = {}
        for tap in taps:
            calls = sum(each.layer.name == tap.layer.name for each in taps)
            for layer in _readings(graph, tap):
                if own := _rewritable(graph, layer.names, calls):
                    layers[tap.layer.name] = layer
                    tensors |= own
                    break
        for head, features in _heads(graph):
            if own := _rewritable(graph, head.names, 1):
                self._head, self._features = head, features
                tensors |= own
                break
        super().__init__(parent, layers, tensors, derive, pulse)

    def _head_input(self, model: LoadedModel, feed: Feed) -> Tensor | None:
        assert isinstance(model.backend, OnnxBackend)
        return model.backend.tensor(self._features, model.placed(feed)) if self._head else None


def _rewritable(graph: Topology, names: Sequence[str], calls: int) -> Tensors:
    """Empty unless all are float initializers that only their layer's `calls` read.

    Exporters store equal tensors once, and a change would reach all who read them.
    """
    found = {each.name: each for each in graph.file.model.graph.initializer if each.name in names}
    if any(name not in found or len(graph.readers[name]) != calls for name in names):
        return {}
    arrays = {name: graph.file.array(tensor) for name, tensor in found.items()}
    return arrays if all(np.issubdtype(x.dtype, np.floating) for x in arrays.values()) else {}


def _heads(graph: Topology) -> Iterator[tuple[Head, str]]:
    """The dense layer behind each output, with the name of its input."""
    for output in graph.outputs:
        name = output.name
        while after := graph.made_by(name, *_AFTER_HEAD):
            name = after.input[0]
        if (node := graph.made_by(name, "Gemm", "Conv")) and len(node.input) > 2:
            axis = int(node.op_type == "Gemm" and not attribute(node, "transB"))
            if graph.shape(node.input[2]) == (graph.shape(node.input[1]) or ())[axis : axis + 1]:
                yield Head(node.input[1], node.input[2], axis), node.input[0]
        elif add := graph.made_by(name, "Add"):
            for term, bias in (add.input, add.input[::-1]):
                product = graph.made_by(term, "MatMul")
                if product and graph.shape(bias) == (graph.shape(product.input[1]) or ())[1:]:
                    yield Head(product.input[1], bias, axis=1), product.input[0]


def _readings(graph: Topology, tap: TensorTap) -> Iterator[Norm | Folded]:
    """The ways to describe the layer, the fullest first."""
    node, inputs = tap.node, tap.node.input
    if node.op_type == "BatchNormalization" and tap.layer.running:
        yield Norm(inputs[3], inputs[4], tap.layer.eps, (inputs[1], inputs[2]))
        yield Norm(inputs[3], inputs[4], tap.layer.eps, None)
    elif len(inputs) > 2 and not tap.quantised:
        if node.op_type == "Conv":
            yield Folded(inputs[1], inputs[2], axis=0)
        elif node.op_type == "Gemm" and attribute(node, "beta", 1) == 1:
            axis = 0 if attribute(node, "transB") else 1
            if graph.shape(inputs[2]) == ((graph.shape(inputs[1]) or (0, 0))[axis],):
                yield Folded(inputs[1], inputs[2], axis)
