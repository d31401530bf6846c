"""An ONNX file in memory: its graph, with the large tensors held beside it.

The graph is then cheap to copy and cut, and stays under protobuf's limit of 2 GB.
"""

import hashlib
from collections.abc import Iterator, Mapping, MutableSequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper
from onnx.external_data_helper import uses_external_data

from monitor.domain.errors import ModelError
from monitor.models.backends.onnx.moments_output import MOMENTS
from monitor.models.state_keys import listed

_LARGE_BYTES = 1024  # shape inference needs the values of smaller tensors
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


class OnnxFile:
    def __init__(self, path: Path, keep_moments: bool = False) -> None:
        """What `instrument` added is left out, unless it is to be kept. Raises `ModelError`."""
        self.model = model = _parse(path)
        self.tensors: dict[str, bytes] = {}  # the large initializers, under their `location`
        self.had_external_data = False
        for tensor in _tensors(model.graph):
            if uses_external_data(tensor):
                self.had_external_data = True
                tensor.raw_data = _read_external(tensor, path.parent)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        for index, tensor in enumerate(model.graph.initializer):
            self._set_aside(tensor, f"tensor-{index}")
        plain = _without_moments(model)
        self.version = self._version(plain)
        self.model = model if keep_moments else plain
        if broken := [each.name for each in model.graph.initializer if self._has_nan(each)]:
            raise ModelError(f"its weights hold NaN ({listed(broken)}); use other weights")

    def array(self, tensor: TensorProto) -> NDArray[Any]:
        if uses_external_data(tensor):
            data = self.tensors[tensor.external_data[0].value]
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        return numpy_helper.to_array(tensor)

    def replace(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Give some initializers other values."""
        for index, tensor in enumerate(self.model.graph.initializer):
            if tensor.name in arrays:
                tensor.CopyFrom(numpy_helper.from_array(arrays[tensor.name], tensor.name))
                self._set_aside(tensor, f"tensor-{index}")

    def save(self, model: ModelProto, path: Path) -> list[Path]:
        """Write a graph that uses these tensors, with external data if the original had any."""
        model = ModelProto.FromString(model.SerializeToString())
        large = [tensor for tensor in model.graph.initializer if uses_external_data(tensor)]
        written = []
        if self.had_external_data:
            written.append(path.with_name(f"{path.name}.data"))
            with written[0].open("xb") as file:
                for tensor in large:
                    data = self.tensors[tensor.external_data[0].value]
                    _point(tensor, location=written[0].name, offset=file.tell(), length=len(data))
                    file.write(data)
        else:
            for tensor in large:
                tensor.raw_data = self.tensors[tensor.external_data[0].value]
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
        with path.open("xb") as file:
            file.write(model.SerializeToString())
        return [path, *written]

    def _set_aside(self, tensor: TensorProto, location: str) -> None:
        if len(data := tensor.raw_data) >= _LARGE_BYTES:
            self.tensors[location] = data
            tensor.ClearField("raw_data")
            _point(tensor, location=location)

    def _version(self, model: ModelProto) -> str:
        """The same whether tensors lie in the file or beside it, under whatever name."""
        graph, digest = model.graph, hashlib.sha256()
        for part in (*model.opset_import, *graph.input, *graph.output, *graph.node):
            digest.update(part.SerializeToString(deterministic=True))
        for tensor in (*graph.initializer, *graph.sparse_initializer):
            digest.update(tensor.SerializeToString(deterministic=True))
        for data in self.tensors.values():
            digest.update(data)
        return digest.hexdigest()

    def _has_nan(self, tensor: TensorProto) -> bool:
        """Infinity is not looked for, since masks hold it."""
        return tensor.data_type in _FLOATS and bool(np.isnan(self.array(tensor)).any())


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _parse(path: Path) -> ModelProto:
    try:
        model = ModelProto.FromString(path.read_bytes())
    except DecodeError:
        model = ModelProto()
    if not model.graph.node or not model.opset_import:
        raise ModelError(f"{path} is cut short, or is neither ONNX nor an exported program (.pt2)")
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (each.t for each in node.attribute if each.HasField("t"))
        for subgraph in subgraphs(node):
            yield from _tensors(subgraph)


def _read_external(tensor: TensorProto, folder: Path) -> bytes:
    """onnx's own reader refuses links, which fill Hugging Face's cache and mounted volumes."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(place.get("location", ""))
    if location.is_absolute() or ".." in location.parts:
        raise ModelError(f"its external data, {location}, lies outside its folder")
    path, offset = folder / location, int(place.get("offset", 0))
    try:
        available = path.stat().st_size - offset
        if not 0 <= (length := int(place.get("length", available))) <= available:
            raise ModelError(f"its external data, {path}, is cut short")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        fix = "copy it along with the model"
        raise ModelError(f"its external data, {path}: {error.strerror}; {fix}") from None


def _point(tensor: TensorProto, **place: object) -> None:
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))


def _without_moments(model: ModelProto) -> ModelProto:
    """A copy. It also frees the tensors that were set aside, which protobuf keeps till then."""
    plain = ModelProto.FromString(model.SerializeToString())
    _remove_ours(plain.graph.node)
    _remove_ours(plain.graph.output)
    return plain


def _remove_ours(parts: MutableSequence[Any]) -> None:
    for index in reversed(range(len(parts))):
        if parts[index].name.startswith(MOMENTS):
            del parts[index]
