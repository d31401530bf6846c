"""Nested dataclasses of arrays as safetensors. An array's name is the path of fields to it."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from monitor.domain.moments import Layout
from monitor.drift.packing import layout_from_json, layout_to_json


def flatten(value: Any, path: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, Layout):
        yield path, np.frombuffer(layout_to_json(value), np.uint8)
    elif isinstance(value, str):
        yield path, np.frombuffer(value.encode(), np.uint8)
    elif is_dataclass(value):
        yield from flatten({each.name: getattr(value, each.name) for each in fields(value)}, path)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from flatten(item, f"{path}/{name}")
    elif value is not None:
        # safetensors writes an array's memory as it lies, whatever the strides.
        yield path, np.asarray(value, order="C")


def rebuild(kind: Any, arrays: Mapping[str, NDArray[Any]], path: str) -> Any:
    """The inverse of `flatten`, led by type hints. Raises `KeyError` if an array is missing."""
    prefix = f"{path}/"
    children = {name[len(prefix) :].split("/")[0] for name in arrays if name.startswith(prefix)}
    if get_origin(kind) is UnionType:
        return rebuild(get_args(kind)[0], arrays, path) if children or path in arrays else None
    if get_origin(kind) is Mapping:
        return {
            name: rebuild(get_args(kind)[1], arrays, prefix + name) for name in sorted(children)
        }
    if kind is Layout:
        return layout_from_json(arrays[path].tobytes())
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(
            *(rebuild(hints[each.name], arrays, prefix + each.name) for each in fields(kind))
        )
    if kind in (int, float):
        return kind(arrays[path])
    if get_origin(kind) is None and issubclass(kind, str):
        return kind(arrays[path].tobytes().decode())
    return arrays[path]
