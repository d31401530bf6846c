"""ONNX nodes that take the moments of a tensor, with operators that every opset from 7 has."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from monitor.domain.moments import Floats
from monitor.models.backends.onnx.moments_output import MOMENTS
from monitor.models.backends.onnx.taps import TensorTap
from monitor.models.backends.onnx.topology import Topology, attribute, shape_of

_MOSTLY_BIAS = 1000  # a channel's squared bias, over the sum of its squared weights
_DEAD = 0.0005  # that sum, over `eps` and over the largest of its layer
_ROUNDING = 0.01  # more than float32 loses in the sum of a channel's equal values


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
    """The variance is `max(squares − excess · mean², 0)`, taken later for all layers at once."""

    counts: str  # of the values behind each entry: one number, or `(rows, 1)`
    mean: str  # (rows, channels, 1, ...)
    squares: str  # their mean, around zero or else around `mean`
    excess: Floats  # one number, or one for each channel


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
    # Pooling and products keep ONNX Runtime's blocked layout, which Sub and the Reduces leave.
    mean = add("GlobalAveragePool", x)
    excess = np.ones(1) if tap.layer.centred else _excess_if_folded(graph, tap)
    # In float32, E[x²] − E[x]² cancels when the mean is far from zero.
    squares = _mean_square(add, x if excess.any() else add("Sub", x, mean))
    if (positions := _fixed_positions(graph, tap)) is not None:
        return MomentTensors(add.constant(positions, np.float32), mean, squares, excess)
    counts = add.floats(add("Div", add("Size", x), add("Size", mean)))
    return MomentTensors(counts, mean, squares, excess)


def _excess_if_folded(graph: Topology, tap: TensorTap) -> Floats:
    """Zero, unless it looks like an image's convolution that a folded BatchNorm centres.

    One of under three channels may read raw measurements, such as temperatures in kelvin. And
    training leaves some channels mostly bias, with a variance that rounding would drown. Where
    that variance is far below `eps` anyway, a little more excess turns the rounding into zero.
    """
    node = tap.node
    if node.op_type not in ("Conv", "FusedConv") or not any(node.input[2:]):
        return np.zeros(1)
    weights, bias = map(graph.constant, node.input[1:3])
    if weights is None or bias is None or weights.ndim != 4:
        return np.zeros(1)
    gain = np.square(weights, dtype=np.float32).sum((1, 2, 3))
    biased = np.square(bias, dtype=np.float32) > _MOSTLY_BIAS * (gain + tap.layer.eps)
    dead = gain < _DEAD * min(tap.layer.eps, gain.max())
    if weights.shape[1] * attribute(node, "group", 1) < 3 or (biased & ~dead).any():
        return np.zeros(1)
    return np.where(biased, 1 + _ROUNDING, 1)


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
    count = add("Mul", add("Flatten", share), add.floats(positions))
    return MomentTensors(count, mean, add("Div", squares, share), np.zeros(1))


def _mean_square(add: NewNodes, x: str) -> str:
    return add("GlobalAveragePool", add("Mul", x, x))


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
