"""Which tensors of an ONNX graph are scored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from monitor.domain.errors import ModelError
from monitor.models.backends.exported.graph import IN_TRAINING_MODE, GraphLayer, batch_norm_layer
from monitor.models.backends.onnx.file import subgraphs
from monitor.models.backends.onnx.names import module_name
from monitor.models.backends.onnx.topology import Topology, attribute
from monitor.models.layers import LayerKind, choose_layers

_LAYER_NORMS = ("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization")
# ONNX Runtime's optimiser fuses these with what comes before, so only their output is a tensor.
_FUSED_NORMS = (
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
    "EmbedLayerNormalization",
)
_CONVOLUTIONS = ("Conv", "ConvTranspose", "FusedConv", "ConvInteger", "QLinearConv")
_DENSE = ("Gemm", "MatMul", "FusedGemm", "MatMulInteger", "QLinearMatMul", "QGemm")
_OUTPUT_SCALES = {"QLinearConv": 6, "QLinearMatMul": 6, "QGemm": 7}  # places among the inputs
_BOTTLENECK_WIDENING = 4


@dataclass(frozen=True, eq=False)
class TensorTap:
    layer: GraphLayer
    kind: LayerKind
    node: NodeProto  # that it is named after
    tensor: str
    readers: Sequence[NodeProto]  # they get its replacement
    quantised: tuple[str, ...] = ()  # the scale and zero point of a tensor of integers


def find_tensor_taps(
    graph: Topology, patterns: Sequence[str], first: int | None
) -> list[TensorTap]:
    """In the network's order. A layer that is called twice has two. Raises `ModelError`."""
    taps = _named_apart([tap for node in graph.nodes for tap in _taps_of(graph, node)])
    if not taps:
        hidden = any(True for node in graph.nodes for _ in subgraphs(node))
        where = " outside its If and Loop nodes, which cannot be looked into" if hidden else ""
        raise ModelError(f"it has no normalisation, convolution or dense layer to score{where}")
    kinds = {tap.layer.name: tap.kind for tap in taps}
    kinds |= {tap.layer.name: LayerKind.NORM for tap in _stand_ins(graph, taps)}
    chosen = set(choose_layers(kinds, patterns, first))
    return [tap for tap in taps if tap.layer.name in chosen]


def _stand_ins(graph: Topology, taps: Sequence[TensorTap]) -> list[TensorTap]:
    """The layers that `*` takes in place of the BatchNorm that was folded into them."""
    norms = [tap for tap in taps if tap.kind is not LayerKind.OTHER]
    convolutions = [tap for tap in taps if tap.node.op_type in _CONVOLUTIONS]
    if len(convolutions) > len(norms):
        narrow = [tap for tap in convolutions if not _ends_a_bottleneck(graph, tap)]
        return narrow or convolutions
    return [] if norms else list(taps)


def _ends_a_bottleneck(graph: Topology, tap: TensorTap) -> bool:
    """Such convolutions only mix channels that are watched already, and are dear to watch.

    In ResNet-50 they make over half of all values, and ONNX Runtime fuses each with its sum.
    """
    weights = graph.shape(tap.node.input[1]) if tap.node.op_type == "Conv" else None
    if not weights or not graph.read_by(tap.tensor, "Add"):
        return False
    outputs, inputs, *kernel = (size or 0 for size in weights)
    inputs *= attribute(tap.node, "group", 1)
    return math.prod(kernel) == 1 and outputs >= _BOTTLENECK_WIDENING * inputs


def _taps_of(graph: Topology, node: NodeProto) -> Iterator[TensorTap]:
    if not node.input or graph.live.isdisjoint(node.input):
        return
    operator, x = node.op_type, node.input[0]
    if operator == "BatchNormalization":
        yield _batch_norm(graph, node)
    elif operator in _LAYER_NORMS:
        scale = graph.shape(node.input[1]) or (None,)
        axis = 1 if len(scale) > 2 else -1
        yield _norm(graph, node, x, [node], axis, scale[0] if axis == 1 else scale[-1])
    elif operator == "GroupNormalization":
        yield _norm(graph, node, x, [node], 1)
    elif operator == "InstanceNormalization":
        # GroupNorm is exported as an InstanceNorm of its input reshaped into groups.
        shape = graph.made_by(x, "Reshape") if graph.read_by(node.output[0], "Reshape") else None
        channels = None if shape else (graph.shape(node.input[1]) or (None,))[0]
        yield _norm(graph, node, (shape or node).input[0], [shape or node], 1, channels)
    elif operator == "ReduceMean":
        yield from _spelt_out_norm(graph, node)
    elif operator in _FUSED_NORMS:
        gamma = graph.shape(node.input[5 if operator.startswith("Embed") else 2]) or (None,)
        yield _norm(graph, node, node.output[0], graph.readers[node.output[0]], -1, gamma[-1])
    elif operator in _CONVOLUTIONS + _DENSE and _weights(node) not in graph.live:
        yield _output(graph, node)


def _batch_norm(graph: Topology, node: NodeProto) -> TensorTap:
    if attribute(node, "training_mode") or any(node.output[1:]):
        raise ModelError(IN_TRAINING_MODE)
    mean, var = map(graph.constant, node.input[3:5])
    if mean is None or var is None:
        return _norm(graph, node, node.input[0], [node], 1)
    mean, var = mean.astype(np.float64).ravel(), var.astype(np.float64).ravel()
    layer = batch_norm_layer(module_name(node), mean, var, attribute(node, "epsilon"))
    return TensorTap(layer, LayerKind.BATCH_NORM, node, node.input[0], [node])


def _spelt_out_norm(graph: Topology, node: NodeProto) -> Iterator[TensorTap]:
    """Before opset 17, LayerNorm and RMSNorm were written out around `sqrt(mean(x²) + eps)`."""
    square = graph.made_by(node.input[0], "Pow", "Mul")
    padded = graph.read_by(node.output[0], "Add")
    if not (square and padded and graph.read_by(padded.output[0], "Sqrt")):
        return
    if square.op_type == "Mul" and square.input[0] != square.input[1]:
        return
    x, last = square.input[0], square
    while cast := graph.made_by(x, "Cast"):
        x, last = cast.input[0], cast
    readers = [last, *(each for each in graph.readers[x] if each.op_type in ("Mul", "Div"))]
    centring = graph.made_by(x, "Sub")
    if centring and (mean := graph.made_by(centring.input[1], "ReduceMean")):
        x, readers = centring.input[0], [centring, mean]
    axes = graph.constant(node.input[1]) if len(node.input) > 1 else attribute(node, "axes")
    axis = 1 if axes is not None and list(axes) == [1] else -1
    yield _norm(graph, node, x, readers, axis, _scale_length(graph, padded.output[0]))


def _scale_length(graph: Topology, tensor: str) -> int | None:
    """The number of channels, by the learnt scale a few nodes after a spelt-out norm."""
    while node := graph.read_by(tensor, "Sqrt", "Div", "Reciprocal", "Cast", "Mul"):
        learnt = [graph.shape(name) for name in node.input if name not in graph.live]
        if node.op_type == "Mul" and learnt and learnt[0]:
            return max(size or 1 for size in learnt[0])
        tensor = node.output[0]
    return None


def _norm(
    graph: Topology,
    node: NodeProto,
    tensor: str,
    readers: Sequence[NodeProto],
    axis: int,
    channels: int | None = None,
) -> TensorTap:
    layer = _layer(graph, node, tensor, axis, channels)
    return TensorTap(layer, LayerKind.NORM, node, tensor, readers)


def _output(graph: Topology, node: NodeProto) -> TensorTap:
    """A quantised layer is read after its rounding, so that ONNX Runtime still runs it in int8."""
    operator, tensor, quantised = node.op_type, node.output[0], tuple[str, ...]()
    if operator in _OUTPUT_SCALES:
        quantised = tuple(node.input[_OUTPUT_SCALES[operator] :][:2])
    elif operator.endswith("Integer"):
        for step in ("Cast", "Mul"):
            tensor = following.output[0] if (following := graph.read_by(tensor, step)) else tensor
    else:
        activation = graph.read_by(tensor, "Relu", "Clip")
        if rounding := graph.read_by((activation or node).output[0], "QuantizeLinear"):
            tensor, quantised = rounding.output[0], tuple(rounding.input[1:])
    axis, channels = -1, None
    if operator in _CONVOLUTIONS:
        axis, weights = 1, graph.shape(_weights(node))
        channels = weights[0] if weights and operator != "ConvTranspose" else None
    layer = _layer(graph, node, tensor, axis, channels)
    return TensorTap(layer, LayerKind.OTHER, node, tensor, graph.readers[tensor], quantised)


def _layer(
    graph: Topology, node: NodeProto, tensor: str, axis: int, channels: int | None
) -> GraphLayer:
    shape = graph.shape(tensor) or ()
    inferred = shape[axis] if len(shape) > 1 else None
    return GraphLayer(name=module_name(node), channels=inferred or channels, axis=axis)


def _weights(node: NodeProto) -> str:
    return node.input[3 if node.op_type in _OUTPUT_SCALES else 1]


def _named_apart(taps: Sequence[TensorTap]) -> list[TensorTap]:
    """Calls of one module share a name; other nodes that would share one are numbered."""
    seen: dict[str, list[object]] = {}
    renamed = []
    for tap in taps:
        node, name = tap.node, tap.layer.name
        parameters = node.input[3:] if node.op_type == "BatchNormalization" else node.input[1:2]
        module = (node.op_type, tap.layer.channels, *parameters)
        namesakes = seen.setdefault(name, [])
        if module not in namesakes:
            namesakes.append(module)
        if number := namesakes.index(module):
            tap = replace(tap, layer=replace(tap.layer, name=f"{name}_{number}"))
        renamed.append(tap)
    return renamed
