"""ONNX nodes that take the moments of a tensor, with operators that every opset from 7 has."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from monitor.models.backends.onnx.moments_output import MOMENTS
from monitor.models.backends.onnx.taps import TensorTap
from monitor.models.backends.onnx.topology import Topology, attribute, shape_of

_DEAD = 1000  # a channel's squared bias, over the sum of its squared weights


class NewNodes:
    """Nodes to add to a graph. Their names start with `MOMENTS`, so that they can be removed."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        name = f"{MOMENTS}/{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        return self("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def floats(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.FLOAT)

    def size(self, tensor: str, axis: int) -> str:
        """The length of one axis, as a tensor of shape `[1]`."""
        return self("Gather", self("Shape", tensor), self.constant([axis]))


class MomentTensors(NamedTuple):
    counts: str  # of the values behind each entry: one number, or `(rows, 1)`
    mean: str  # (rows, channels)
    var: str


def add_moments(
    add: NewNodes, graph: Topology, taps: Sequence[TensorTap], real: str | None = None
) -> list[MomentTensors]:
    """`real` is `(samples, tokens)`, false at padding."""
    # ONNX Runtime works back from a graph's last node. With the first layer's nodes last, it takes
    # each tensor's moments while that is in the cache, and need not keep them all until the end.
    return [_moments(add, graph, tap, real) for tap in reversed(taps)][::-1]


def _moments(add: NewNodes, graph: Topology, tap: TensorTap, real: str | None) -> MomentTensors:
    x = _channels_first(add, graph, tap)
    if real and tap.layer.axis == -1:
        return _masked_moments(add, x, real)
    # Pooling and products keep ONNX Runtime's blocked layout, which the Reduce operators leave.
    mean = add("GlobalAveragePool", x)
    flat_mean = add("Flatten", mean)
    if tap.layer.centred or _holds_batch_norm(graph, tap):
        var = add("Relu", add("Sub", _mean_square(add, x), add("Mul", flat_mean, flat_mean)))
    else:  # in float32, E[x²] − E[x]² cancels when the mean is far from zero
        var = _mean_square(add, add("Sub", x, mean))
    if (positions := _fixed_positions(graph, tap)) is not None:
        return MomentTensors(add.constant(positions, np.float32), flat_mean, var)
    return MomentTensors(add.floats(add("Div", add("Size", x), add("Size", var))), flat_mean, var)


def _holds_batch_norm(graph: Topology, tap: TensorTap) -> bool:
    """Whether it looks like an image's convolution with BatchNorm folded in, which centres it.

    One of under three channels may read raw measurements, such as temperatures in kelvin. And
    training leaves some channels dead: all bias, with a variance that rounding would drown.
    """
    node = tap.node
    if node.op_type not in ("Conv", "FusedConv") or not any(node.input[2:]):
        return False
    weights, bias = map(graph.constant, node.input[1:3])
    if weights is None or bias is None or weights.ndim != 4:
        return False
    gain = np.square(weights, dtype=np.float32).sum((1, 2, 3)) + tap.layer.eps
    has_dead = (np.square(bias, dtype=np.float32) > _DEAD * gain).any()
    return weights.shape[1] * attribute(node, "group", 1) >= 3 and not has_dead


def _masked_moments(add: NewNodes, x: str, real: str) -> MomentTensors:
    """A layer with another number of positions than of tokens, as after pooling, is not masked."""
    positions, tokens = add.size(x, 2), add.size(real, 1)
    shape = add("Concat", add.size(x, 0), positions, axis=0)
    whole = add("Expand", add.constant([[True]], bool), shape)
    differs = add("Cast", add("Not", add("Equal", positions, tokens)), to=TensorProto.INT64)
    start = add("Mul", differs, tokens)
    both = add("Concat", real, whole, axis=1)
    real = add("Slice", both, start, add("Add", start, positions), add.constant([1]))
    real = add("Reshape", real, add.constant([0, 1, -1]))
    zero, tiny = add.constant(0, np.float32), add.constant(1e-20, np.float32)
    share = add("Add", add("GlobalAveragePool", add.floats(real)), tiny)
    mean = add("Div", add("GlobalAveragePool", add("Where", real, x, zero)), share)
    squares = _mean_square(add, add("Where", real, add("Sub", x, mean), zero))
    share = add("Flatten", share)
    count = add("Mul", share, add.floats(positions))
    return MomentTensors(count, add("Flatten", mean), add("Div", squares, share))


def _mean_square(add: NewNodes, x: str) -> str:
    return add("Flatten", add("GlobalAveragePool", add("Mul", x, x)))


def _channels_first(add: NewNodes, graph: Topology, tap: TensorTap) -> str:
    """The tensor in float32, with its channels on axis 1 and at least one axis after them."""
    x = add("DequantizeLinear", tap.tensor, *tap.quantised) if tap.quantised else tap.tensor
    x = add.floats(x)
    if tap.layer.axis == 1:
        has_positions = len(graph.shape(tap.tensor) or ()) > 2
        return x if has_positions else add("Reshape", x, add.constant([0, 0, -1]))
    shape = add("Concat", add.constant([0, -1]), add.size(x, -1), axis=0)
    return add("Transpose", add("Reshape", x, shape), perm=[0, 2, 1])


def _fixed_positions(graph: Topology, tap: TensorTap) -> int | None:
    """Asking a tensor for its size at run time makes ONNX Runtime copy it out of its layout."""
    inputs = [shape_of(each) for each in graph.inputs]
    shape = graph.shape(tap.tensor)
    if not shape or not all(each and all(each[1:]) for each in inputs):
        return None
    sides = shape[2:] if tap.layer.axis == 1 else shape[1:-1]
    return math.prod(side or 0 for side in sides) or None
