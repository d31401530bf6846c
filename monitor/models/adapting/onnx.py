"""The layers of an ONNX graph whose initializers can take up new statistics."""

from collections.abc import Iterator

import numpy as np

from monitor.models.adapting.statistics import Folded, Norm, Tensors
from monitor.models.backends.onnx.backend import OnnxBackend
from monitor.models.backends.onnx.taps import TensorTap
from monitor.models.backends.onnx.topology import Topology, attribute


def movable_layers(backend: OnnxBackend) -> tuple[dict[str, Norm | Folded], Tensors]:
    """By the name of the scored layer, with the initializers that they name."""
    graph = backend.topology
    initializers = {tensor.name: tensor for tensor in graph.file.model.graph.initializer}
    layers: dict[str, Norm | Folded] = {}
    tensors: dict[str, np.ndarray] = {}
    for tap in backend.taps:
        calls = sum(each.layer.name == tap.layer.name for each in backend.taps)
        for layer in _readings(graph, tap):
            # Exporters store equal tensors once, and a change would reach all who read them.
            if all(n in initializers and len(graph.readers[n]) == calls for n in layer.names):
                own = {name: graph.file.array(initializers[name]) for name in layer.names}
                if all(np.issubdtype(x.dtype, np.floating) for x in own.values()):
                    layers[tap.layer.name] = layer
                    tensors |= own
                    break
    return layers, tensors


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
