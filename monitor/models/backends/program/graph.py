"""A `.pt2` program, run one operator at a time."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass

from monitor.domain.errors import ModelError
from monitor.models.backends.eager.ids import check_ids
from monitor.models.backends.eager.runner import keep_float32_exact
from monitor.models.backends.exported.graph import IN_TRAINING_MODE, Inputs, Port
from monitor.models.factories import explained
from monitor.models.weights import check_finite

Values = dict[fx.Node, Any]

_UNBOUNDED = 1 << 30
_LOOKUPS = {
    getattr(operator, overload)
    for operator in (torch.ops.aten.embedding, torch.ops.aten.embedding_bag)
    for overload in operator.overloads()
}


class ProgramGraph:
    def __init__(self, path: Path, device: str) -> None:
        """Loading can run pickle, so `path` must come from the manifest. Raises `ModelError`."""
        with explained(f"{path} cannot be loaded"), path.open("rb") as file:
            self.version = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            with warnings.catch_warnings(action="ignore"):
                program = torch.export.load(file)
        with explained(f"compute.device {device} is not usable"):
            self.module = move_to_device_pass(program, device).module().requires_grad_(False)
        check_finite(self.module)
        keep_float32_exact()
        self._device = torch.device(device)
        self._containers = program.call_spec.out_spec
        self.nodes: list[fx.Node] = list(self.module.graph.nodes)
        if any(map(_trains, self.nodes)):
            raise ModelError(IN_TRAINING_MODE)
        self._last_readers = {each: node for node in self.nodes for each in node.all_input_nodes}
        self._inputs = {n: n.meta.get("val") for n in self.nodes if n.op == "placeholder"}
        self.ports = list(_ports(self._inputs, program))

    def run(self, inputs: Inputs) -> Sequence[object]:
        values = self.start(inputs)
        for node in self.nodes:
            self.step(node, values, {})
        return self.outputs(values)

    def wrap(self, outputs: Sequence[object]) -> object:
        return self._containers.unflatten(list(outputs))

    def start(self, inputs: Inputs) -> Values:
        # Copies, so that a program that works in place leaves the inputs fit for another pass.
        return {
            node: inputs[node.name].to(self._device, copy=True) if node.name in inputs else fixed
            for node, fixed in self._inputs.items()
        }

    def step(self, node: fx.Node, values: Values, replaced: Mapping[fx.Node, Tensor]) -> None:
        """Add the node's value, and drop those that no later node reads."""
        args, kwargs = fx.node.map_arg(
            (node.args, node.kwargs), lambda each: replaced.get(each, values[each])
        )
        if node.op == "output":
            values[node] = args[0]
        elif node.op == "get_attr":
            values[node] = self.attribute(str(node.target))
        elif node.op != "placeholder":
            call = node.target if callable(node.target) else self.attribute(node.target)
            if node.target in _LOOKUPS:
                check_ids(cast(Tensor, args[1]), cast(Tensor, args[0]))
            with torch.no_grad():
                values[node] = call(*args, **kwargs)
        for each in node.all_input_nodes:
            if self._last_readers[each] is node:
                del values[each]

    def outputs(self, values: Values) -> Sequence[object]:
        return list(values[self.nodes[-1]])

    def attribute(self, path: str) -> Any:
        return reduce(getattr, path.split("."), self.module)


def argument(node: fx.Node, name: str) -> Any:
    """An operator's argument, by its name in the operator's schema, or None."""
    schema = getattr(node.target, "_schema", None)
    names = [each.name for each in schema.arguments] if schema else []
    return (dict(zip(names, node.args, strict=False)) | dict(node.kwargs)).get(name)


def _trains(node: fx.Node) -> bool:
    updates = argument(node, "training") and argument(node, "running_mean") is not None
    drops = "dropout" in str(node.target) and argument(node, "train") and argument(node, "p")
    return bool(updates or drops)


def _ports(inputs: Values, program: ExportedProgram) -> Iterator[Port]:
    for node, example in inputs.items():
        if not isinstance(example, Tensor):
            continue
        if not example.ndim:
            raise ModelError(f"its input {node.name} has no axis of samples")
        batch, *sides = example.shape
        fewest, most = _batch_range(batch, program)
        shape = tuple(side if isinstance(side, int) else None for side in sides)
        last = len(shape) == 3 and shape[2] in (1, 3) and shape[0] not in (1, 3)
        yield Port(node.name, example.dtype, shape, fewest, most, last)


def _batch_range(batch: int | torch.SymInt, program: ExportedProgram) -> tuple[int, int | None]:
    if isinstance(batch, int):
        return batch, batch
    if (bounds := program.range_constraints.get(batch.node.expr)) is None:
        return 1, None
    # Export raises every lower bound to 2, and still takes 1.
    fewest = int(bounds.lower) if bounds.lower > 2 else 1
    return fewest, int(bounds.upper) if bounds.upper < _UNBOUNDED else None
