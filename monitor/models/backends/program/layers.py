"""The scored layers of a program, found by the modules that its operators were traced in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor, fx

from monitor.domain.moments import Floats
from monitor.models.backends.exported.graph import GraphLayer, Inputs, Steps, batch_norm_layer
from monitor.models.backends.program.graph import ProgramGraph, Values, argument
from monitor.models.layers import LayerKind, choose_layers
from monitor.models.version import plain_name

_NORMS = ("BatchNorm", "LayerNorm", "GroupNorm", "InstanceNorm", "RMSNorm", "RmsNorm")
_CONVOLUTIONS = ("aten.conv",)
_DENSE = ("aten.linear", "aten.addmm")
_CHANNELS_FIRST = (*_CONVOLUTIONS, "batch_norm", "group_norm", "instance_norm")
_CHANNELS_LAST = (*_DENSE, "layer_norm", "rms_norm")


@dataclass
class _ModuleCall:
    path: str
    kind: str  # the name of the module's class
    nodes: list[fx.Node] = field(default_factory=list)


@dataclass(frozen=True)
class _ProgramTap:
    layer: GraphLayer
    kind: LayerKind
    value: fx.Node
    readers: Sequence[fx.Node]  # in order; they get its replacement


class WatchedProgram:
    def __init__(self, graph: ProgramGraph, patterns: Sequence[str], first: int | None) -> None:
        """Raises `ModelError`."""
        taps = _find_taps(graph)
        chosen = choose_layers({tap.layer.name: tap.kind for tap in taps}, patterns, first)
        layers = {tap.layer.name: tap.layer for tap in taps}
        self.layers = [layers[name] for name in chosen]
        self._graph = graph
        self._taps: dict[fx.Node, list[_ProgramTap]] = {}
        for tap in taps:
            if tap.layer.name in chosen:
                self._taps.setdefault(tap.readers[0], []).append(tap)
        self._last = max(self._taps)

    def steps(self, inputs: Inputs, wants_output: bool) -> Steps:
        values = self._graph.start(inputs)
        replaced: dict[fx.Node, Values] = {}
        for node in self._graph.nodes:
            for tap in self._taps.get(node, ()):
                x = (replaced[node] if tap.value in replaced.get(node, ()) else values)[tap.value]
                if (replacement := (yield tap.layer, x)) is not None:
                    for reader in tap.readers:
                        replaced.setdefault(reader, {})[tap.value] = replacement
            if node is self._last and not wants_output:
                return []
            self._graph.step(node, values, replaced.pop(node, {}))
        return self._graph.outputs(values)


def _find_taps(graph: ProgramGraph) -> list[_ProgramTap]:
    live: set[fx.Node] = set()
    calls: dict[str, _ModuleCall] = {}
    for node in graph.nodes:
        if node.op == "placeholder" or live.intersection(node.all_input_nodes):
            live.add(node)
            for key, (path, kind) in (node.meta.get("nn_module_stack") or {}).items():
                call = _ModuleCall(path, kind.rpartition(".")[2])
                calls.setdefault(key, call).nodes.append(node)
    taps = [tap for call in calls.values() if (tap := _input_tap(graph, call, live))]
    if any(tap.kind is not LayerKind.OTHER for tap in taps):
        return taps
    # BatchNorm was folded away, or there never was any.
    outputs = [*_output_taps(graph, _CONVOLUTIONS, 1)] or [*_output_taps(graph, _DENSE, -1)]
    return outputs or taps


def _input_tap(graph: ProgramGraph, call: _ModuleCall, live: set[fx.Node]) -> _ProgramTap | None:
    inside = set(call.nodes)
    entering = (each for node in call.nodes for each in node.all_input_nodes if each not in inside)
    value = next((each for each in entering if each in live and _has_channels(each)), None)
    if value is None or not call.path or call.path.startswith("_empty_nn_module_stack"):
        return None
    name, readers = plain_name(call.path), [node for node in call.nodes if node in value.users]
    mean, var = (_statistic(graph, f"{call.path}.running_{key}") for key in ("mean", "var"))
    if mean is not None and var is not None and "InstanceNorm" not in call.kind:
        eps = next(filter(None, (argument(node, "eps") for node in call.nodes)), None)
        layer = replace(batch_norm_layer(name, mean, var, eps), frozen="Frozen" in call.kind)
        return _ProgramTap(layer, LayerKind.BATCH_NORM, value, readers)
    kind = LayerKind.NORM if any(word in call.kind for word in _NORMS) else LayerKind.OTHER
    return _ProgramTap(_layer(name, value, _axis(call, value)), kind, value, readers)


def _output_taps(graph: ProgramGraph, operators: Sequence[str], axis: int) -> Iterator[_ProgramTap]:
    names: dict[str, object] = {}
    for node in graph.nodes:
        if _is(node, operators) and node.users and _has_channels(node):
            path, _ = next(reversed((node.meta.get("nn_module_stack") or {"": ("", "")}).values()))
            name, weight = plain_name(path) or node.name, argument(node, "weight")
            if names.setdefault(name, weight) is not weight:
                name = f"{name}.{node.name}"
            yield _ProgramTap(_layer(name, node, axis), LayerKind.NORM, node, sorted(node.users))


def _axis(call: _ModuleCall, value: fx.Node) -> int:
    """That of the module's first telling operator, unless the module permutes before it."""
    for node in call.nodes:
        if _is(node, ("aten.permute", "aten.transpose")):
            break
        if _is(node, _CHANNELS_FIRST):
            return 1
        if _is(node, _CHANNELS_LAST):
            return -1
    return 1 if value.meta["val"].ndim > 3 else -1


def _layer(name: str, value: fx.Node, axis: int) -> GraphLayer:
    channels = value.meta["val"].shape[axis]
    return GraphLayer(
        name=name, channels=channels if isinstance(channels, int) else None, axis=axis
    )


def _statistic(graph: ProgramGraph, path: str) -> Floats | None:
    try:
        found: Tensor = graph.attribute(path)
    except AttributeError:
        return None
    return found.cpu().double().numpy().ravel()


def _has_channels(node: fx.Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, Tensor) and example.is_floating_point() and example.ndim > 1


def _is(node: fx.Node, operators: Sequence[str]) -> bool:
    return node.op == "call_function" and any(each in str(node.target) for each in operators)
