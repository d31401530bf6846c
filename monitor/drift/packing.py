"""Tallies as bytes, for the database and for records from a serving process.

The container is safetensors. The `layout` array holds a JSON list of layers, and each total is
two arrays, `count:<name>` and `sum:<name>`.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from monitor.domain.moments import Layer, Layout, Moments, Tally, Total


def pack(tally: Tally) -> bytes:
    return safetensors.numpy.save(to_arrays(tally))


def unpack(data: bytes) -> Tally:
    return from_arrays(safetensors.numpy.load(data))


def to_arrays(tally: Tally) -> dict[str, NDArray[Any]]:
    moments = tally.moments
    arrays: dict[str, NDArray[Any]] = {
        "layout": np.frombuffer(layout_to_json(moments.layout), dtype=np.uint8),
        "samples": np.asarray(tally.samples),
        "count": moments.count,
        "mean": moments.mean,
        "var": moments.var,
    }
    for name, total in tally.totals.items():
        arrays[f"count:{name}"] = np.asarray(total.count)
        arrays[f"sum:{name}"] = total.sum
    # safetensors writes an array's memory as it lies, whatever the strides.
    return {name: np.asarray(array, order="C") for name, array in arrays.items()}


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Tally:
    layout = layout_from_json(arrays["layout"].tobytes())
    names = [key.removeprefix("sum:") for key in arrays if key.startswith("sum:")]
    return Tally(
        int(arrays["samples"]),
        Moments(layout, arrays["count"], arrays["mean"], arrays["var"]),
        {name: Total(int(arrays[f"count:{name}"]), arrays[f"sum:{name}"]) for name in names},
    )


@lru_cache(maxsize=32)
def layout_to_json(layout: Layout) -> bytes:
    return json.dumps([vars(layer) for layer in layout.layers]).encode()


@lru_cache(maxsize=32)
def layout_from_json(data: bytes) -> Layout:
    return Layout(tuple(Layer(**layer) for layer in json.loads(data)))
