"""The record in which a serving process sends its moments.

It is safetensors: a packed tally without totals, plus `probe` (the format's number), `version`
(the model's, as text) and, optionally, `inputs`, with an `inputs.NAME` for each further input of
the network. Any other array is ignored.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Layout, Tally
from monitor.domain.packing import from_arrays, to_arrays
from monitor.domain.records import UNNAMED, Batch, Probed, Samples
from monitor.records.formats.content import as_inputs, malformed

FORMAT = 1
MAX_SAMPLES = 1 << 30
MAX_LAYOUT_BYTES = 1 << 20
MAX_NAME_LENGTH = 200
MAX_VALUE = 1e100  # so that squares and sums stay finite

_MARKER = "probe"
_FURTHER = "inputs."


def encode_probed(
    probed: Probed, inputs: NDArray[Any] | dict[str, NDArray[Any]] | None = None
) -> bytes:
    """`inputs` are a few of the samples that the moments already count."""
    arrays = to_arrays(probed.tally)
    arrays[_MARKER] = np.asarray(FORMAT)
    arrays["version"] = np.frombuffer(probed.version.encode(), dtype=np.uint8)
    for name, x in (inputs if isinstance(inputs, dict) else {UNNAMED: inputs}).items():
        if x is not None and len(x):
            arrays[_FURTHER + name if name else "inputs"] = np.ascontiguousarray(x)
    return safetensors.numpy.save(arrays)


def is_probed(data: bytes) -> bool:
    """Whether these safetensors bytes name the marker in their header."""
    end = 8 + int.from_bytes(data[:8], "little")
    return data.find(b'"%s":{' % _MARKER.encode(), 8, end) >= 0


def decode_probed(data: bytes) -> Batch:
    with malformed("probe record"):
        _require(int.from_bytes(data[:8], "little") <= 1 << 16, "its header is too long")
        arrays = safetensors.numpy.load(data)
        if (found := arrays[_MARKER].item()) != FORMAT:
            problem = f"the probe wrote format {found}, not {FORMAT}; upgrade drift-monitor"
            raise BadRecord(Cause.WRONG_VERSION, problem)
        version = arrays["version"].tobytes().decode()
        _require(_is_name(version), "bad model version")
        tally = _tally(arrays)
        inputs = _inputs(arrays)
    # Forwarded inputs are what the served model took, whatever layout other records have.
    return Batch(inputs, layout="NCHW", probed=Probed(version, tally))


def _inputs(arrays: Mapping[str, NDArray[Any]]) -> Samples | dict[str, Samples]:
    if "inputs" not in arrays:
        return np.empty(0, np.float32)
    first = as_inputs(arrays["inputs"])
    further: dict[str, Samples] = {
        name.removeprefix(_FURTHER): as_inputs(x)
        for name, x in sorted(arrays.items())
        if name.startswith(_FURTHER)
    }
    _require(all(len(x) == len(first) for x in further.values()), "its inputs differ in number")
    return {UNNAMED: first, **further} if further else first


def _tally(arrays: Mapping[str, NDArray[Any]]) -> Tally:
    _require(arrays["layout"].nbytes <= MAX_LAYOUT_BYTES, "its list of layers is too long")
    samples = arrays["samples"]
    _require(samples.dtype.kind == "i" and samples.ndim == 0, "its sample count is not an integer")
    known = {"layout": arrays["layout"], "samples": samples}
    for name in ("count", "mean", "var"):
        known[name] = arrays[name].astype(np.float64, casting="same_kind", copy=False)
        if not np.abs(known[name]).max(initial=0) <= MAX_VALUE:
            raise BadRecord(Cause.NON_FINITE, "the moments hold NaN or infinity")
    tally = from_arrays(known)
    _check(tally)
    return tally


def _check(tally: Tally) -> None:
    moments = tally.moments
    layers, channels = len(moments.layout.layers), _channels(moments.layout)
    _require(0 < tally.samples <= MAX_SAMPLES, "its sample count is out of range")
    fits = moments.count.shape == (layers,) and moments.mean.shape == moments.var.shape
    _require(fits and moments.mean.shape == (channels,), "the moments do not fit the layers")
    _require(moments.count.min() >= 0 and moments.var.min() >= 0, "a count or variance is below 0")


def _channels(layout: Layout) -> int:
    layers = layout.layers
    sound = all(
        _is_name(layer.name or "-")
        and type(layer.name) is str
        and type(layer.channels) is int
        and layer.channels > 0
        and type(layer.weight) in (int, float)
        and 0 <= layer.weight <= MAX_VALUE
        and type(layer.anchored) is bool
        for layer in layers
    )
    _require(sound and 0 < len(layers) == len({layer.name for layer in layers}), "bad layers")
    return sum(layer.channels for layer in layers)


def _is_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
