"""A copy of an ONNX model that also returns the moments of its scored layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from onnx import ModelProto, TensorProto, helper
from torch import Tensor

from monitor.domain.errors import ModelError
from monitor.domain.moments import Layer
from monitor.domain.records import MASKS
from monitor.models.backends.exported.graph import Inputs, Port
from monitor.models.backends.exported.ports import Ports
from monitor.models.backends.exported.runner import sizes_of
from monitor.models.backends.onnx.graph import OnnxGraph
from monitor.models.backends.onnx.moments import MomentTensors, NewNodes, add_moments
from monitor.models.backends.onnx.moments_output import MOMENTS, Description, ScoresOutput
from monitor.models.backends.onnx.taps import TensorTap, find_tensor_taps
from monitor.models.layers import ScoredLayer
from monitor.models.moments.readings import Standardiser
from monitor.models.outputs.finding import find_scores, main_tensor

_MASKING_OPSET = 10
_TRIAL_SAMPLES = 3
_TRIAL_SIDES = (224, 256, 16_000)  # for axes of any length: images and tokens, then sound


@dataclass(frozen=True)
class Instrumented:
    files: list[Path]
    version: str
    layers: list[str]
    needs_baseline: bool
    columns: int
    largest_change: float  # of an output on noise, as a share of its largest value


def instrument(
    source: Path, target: Path, patterns: Sequence[str], first: int | None
) -> Instrumented:
    """Both graphs are tried on noise before anything is written. Raises `ModelError`."""
    graph = OnnxGraph(source, "cpu")
    taps = find_tensor_taps(graph.topology, patterns, first)
    add = NewNodes()
    moments = add_moments(add, graph.topology, taps, _real_tokens(add, graph))
    inputs, before = _trial(graph)
    shapes = _shapes(graph, add, taps, moments, inputs)
    layers = (
        Layer(tap.layer.name, shape[1], anchored=tap.layer.running is not None)
        for tap, shape in zip(taps, shapes, strict=True)
    )
    description = Description(
        graph.version,
        tuple(layers),
        Ports(source.name, graph.ports, records_channels_last=False).signature.names[0],
        tuple(port.name for port in graph.ports if port.channels_last),
        _scores(graph, before, samples=sizes_of([inputs])[0]),
    )
    _add_output(add, description, [tap.layer for tap in taps], moments, shapes)
    after = graph.open(add.nodes, [*graph.outputs, MOMENTS]).run(inputs)
    model = _extended(graph, add, columns := after[MOMENTS].shape[1])
    return Instrumented(
        graph.topology.file.save(model, target),
        graph.version,
        list(dict.fromkeys(tap.layer.name for tap in taps)),
        not all(layer.anchored for layer in description.layers),
        columns,
        max((_change(before[name], after[name]) for name in before), default=0.0),
    )


def _real_tokens(add: NewNodes, graph: OnnxGraph) -> str | None:
    masks = [port for port in graph.ports if port.name in MASKS and len(port.shape or ()) == 1]
    if not masks:
        return None
    opsets = graph.topology.file.model.opset_import
    if max(each.version for each in opsets if each.domain in ("", "ai.onnx")) < _MASKING_OPSET:
        raise ModelError(f"leaving out padding takes opset {_MASKING_OPSET}; export it with that")
    marked = add("Cast", masks[0].name, to=TensorProto.BOOL)
    return marked if MASKS[masks[0].name] else add("Not", marked)


def _trial(graph: OnnxGraph) -> tuple[Inputs, Inputs]:
    """Some inputs that the original graph takes, and its outputs for them."""
    session, refusals = graph.session, []
    for side in _TRIAL_SIDES:
        is_large = [port for port in graph.ports if (port.shape or ()).count(None) > 1]
        if side > 1024 and is_large:
            break
        inputs = {port.name: _noise(port, side) for port in graph.ports}
        try:
            return inputs, session.run(inputs)
        except Exception as error:  # ONNX Runtime's errors share no other base
            refusals.append(" ".join(str(error).split())[:300])
    raise ModelError(
        f"it cannot be checked, since it refuses inputs of the shapes that it declares "
        f"({refusals[0]}); export it with every size fixed that it needs fixed"
    )


def _noise(port: Port, side: int) -> Tensor:
    sides = [size or side for size in port.shape or ()]
    if len(sides) == 3 and port.shape and port.shape[0] is None and not port.channels_last:
        sides[0] = 3
    shape = (port.most or _TRIAL_SAMPLES, *sides)
    if port.name in MASKS:
        return torch.full(shape, int(MASKS[port.name])).to(port.dtype)
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return (values * (255 if port.dtype == torch.uint8 else 2)).to(port.dtype)


def _scores(graph: OnnxGraph, outputs: Inputs, samples: int) -> ScoresOutput | None:
    """The output that the daemon would read as class scores, if it is a table."""
    whole = graph.wrap(list(outputs.values()))
    scores = find_scores(whole, samples)
    if scores is None or scores.ndim != 2:
        return None
    name = next(name for name, x in outputs.items() if x is main_tensor(whole))
    found = ScoresOutput(name, scores.shape[1])
    fitting = [name for name, x in outputs.items() if found.fits(x.numpy())]
    return found._replace(place=fitting.index(name))


def _shapes(
    graph: OnnxGraph,
    add: NewNodes,
    taps: Sequence[TensorTap],
    moments: Sequence[MomentTensors],
    inputs: Inputs,
) -> list[torch.Size]:
    """Those of the layers' means."""
    means = graph.open(add.nodes, [each.mean for each in moments]).run(inputs)
    (samples,) = sizes_of([inputs])
    for tap, each in zip(taps, moments, strict=True):
        if len(means[each.mean]) != samples:
            raise ModelError(
                f"the first axis of {tap.layer.name} is not the sample, so it has no row for each; "
                "choose other layers with --layers, or send this model's inputs to the daemon"
            )
    return [means[each.mean].shape for each in moments]


def _add_output(
    add: NewNodes,
    description: Description,
    layers: Sequence[ScoredLayer],
    moments: Sequence[MomentTensors],
    shapes: Sequence[torch.Size],
) -> None:
    units = [
        Standardiser([layer], {}, {layer.name: described.channels})
        for layer, described in zip(layers, description.layers, strict=True)
    ]
    centre = add.constant(np.concatenate([each.centre for each in units]), np.float32)
    spread = np.concatenate([each.spread for each in units])
    eps = add.constant(np.concatenate([each.eps for each in units]), np.float32)
    # One list of both, since ONNX Runtime would work through every layer for each list in turn.
    names = [name for each in moments for name in (each.mean, each.squares)]
    alike = len({len(shape) for shape in shapes}) == 1
    both = add("Concat", *(name if alike else add("Flatten", name) for name in names), axis=1)
    both = add("Flatten", both)
    is_mean = np.concatenate([np.repeat([True, False], len(each.eps)) for each in units])
    mean = add("Gather", both, add.constant(np.flatnonzero(is_mean)), axis=1)
    squares = add("Gather", both, add.constant(np.flatnonzero(~is_mean)), axis=1)
    pairs = zip(moments, shapes, strict=True)
    excess = np.concatenate([np.broadcast_to(each.excess, shape[1]) for each, shape in pairs])
    excessive = add("Mul", add("Mul", mean, add.constant(excess, np.float32)), mean)
    var = add("Relu", add("Sub", squares, excessive))
    mean = add("Div", add("Sub", mean, centre), add.constant(spread, np.float32))
    var = add("Div", add("Add", var, eps), add.constant(spread**2, np.float32))
    rows = add("Concat", add.size(both, 0), add.constant([1]), axis=0)
    zeros = add("Tile", add.constant([[0]], np.float32), rows)
    heading = add("Add", zeros, add.constant(description.columns(), np.float32))
    counts = [add("Add", zeros, each.counts) for each in moments]
    parts = [heading, *counts, mean, var]
    add.nodes.append(helper.make_node("Concat", parts, [MOMENTS], MOMENTS, axis=1))


def _extended(graph: OnnxGraph, add: NewNodes, columns: int) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(graph.topology.file.model)
    model.graph.node.extend(add.nodes)
    output = helper.make_tensor_value_info(MOMENTS, TensorProto.FLOAT, [None, columns])
    samples = graph.topology.inputs[0].type.tensor_type.shape.dim[0]
    output.type.tensor_type.shape.dim[0].CopyFrom(samples)
    model.graph.output.append(output)
    return model


def _change(before: Tensor, after: Tensor) -> float:
    if before.shape != after.shape:
        return 1.0
    before, after = before.double().nan_to_num(), after.double().nan_to_num()
    return float((before - after).abs().max() / before.abs().max()) if before.any() else 0.0
