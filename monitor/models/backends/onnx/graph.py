"""An ONNX model as it was exported: its inputs, its outputs and plain passes."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from onnx import NodeProto, TensorProto, ValueInfoProto

from monitor.domain.errors import ModelError
from monitor.models.backends.exported.graph import Inputs, Port
from monitor.models.backends.onnx.file import OnnxFile
from monitor.models.backends.onnx.session import Session
from monitor.models.backends.onnx.topology import Topology, attribute, needed, shape_of

_TYPES: dict[int, torch.dtype] = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.BOOL: torch.bool,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
    TensorProto.INT16: torch.int16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
}


class NamedOutputs(tuple[object, ...]):
    """A graph's outputs in order, each also an attribute under its name."""

    def __new__(cls, names: Sequence[str], values: Sequence[object]) -> Self:
        outputs = super().__new__(cls, values)
        vars(outputs).update(zip(names, values, strict=True))
        return outputs


class OnnxGraph:
    def __init__(self, path: Path, device: str, keep_moments: bool = False) -> None:
        """Raises `ModelError`."""
        self.topology = topology = Topology(OnnxFile(path, keep_moments))
        self.device = device
        self.version = topology.file.version
        self.ports = [_port(topology, each) for each in topology.inputs]
        self.outputs = [
            each.name for each in topology.outputs if each.type.tensor_type.elem_type in _TYPES
        ]

    @cached_property
    def session(self) -> Session:
        return self.open([], self.outputs)

    def open(self, added: Sequence[NodeProto], outputs: Sequence[str]) -> Session:
        """A session of only the nodes that these outputs need."""
        nodes = needed([*self.topology.nodes, *added], outputs)
        return Session(self.topology.model(nodes, outputs), self.topology.file.tensors, self.device)

    def run(self, inputs: Inputs) -> Sequence[object]:
        return list(self.session.run(inputs).values())

    def wrap(self, outputs: Sequence[object]) -> object:
        return outputs[0] if len(outputs) == 1 else NamedOutputs(self.outputs, outputs)


def _port(graph: Topology, value: ValueInfoProto) -> Port:
    kind, shape = value.type.tensor_type.elem_type, shape_of(value)
    if kind not in _TYPES:
        name = TensorProto.DataType.Name(kind).lower() if kind else "not a tensor"
        fix = "export it to take numbers, and leave decoding and tokenizing to `preprocess`"
        raise ModelError(f"its input {value.name} is {name}; {fix}")
    if shape is None:
        return Port(value.name, _TYPES[kind], None)
    if not shape:
        raise ModelError(f"its input {value.name} has no axis of samples")
    batch, sides = shape[0], shape[1:]
    transpose = graph.read_by(value.name, "Transpose")
    last = len(sides) == 3 and (
        (sides[2] in (1, 3) and sides[0] not in (1, 3))
        or (transpose is not None and attribute(transpose, "perm") == [0, 3, 1, 2])
    )
    return Port(value.name, _TYPES[kind], sides, batch or 1, batch, last)
