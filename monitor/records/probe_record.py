"""The record in which a serving process sends its moments.

It is safetensors. Any other array is ignored, so arrays can be added without a new format.

    probe, version                  the format's number, and the model's version as text
    layout, samples,
    count, mean, var                a packed tally without totals

The rest are optional, and the first releases sent only `inputs` of them:

    watched.channels                the channels that the per-sample tests read
    watched.count                   (samples, layers among those channels), float32
    watched.mean, watched.var       (samples, those channels), float32
    scores                          (samples, classes), float32, as the network returned them
    ids                             JSON: for each sample, null or its id and its place in that id
    inputs, inputs.NAME             a few samples' first input, and each further one
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from monitor.baseline.reference import layers_of
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Integers, Layout, SampleMoments, Tally
from monitor.domain.records import UNNAMED, Batch, Probed, SampleId, Samples, as_name
from monitor.drift.packing import from_arrays, to_arrays
from monitor.records.formats.content import as_inputs, malformed

FORMAT = 1
MAX_SAMPLES = 1 << 30
MAX_ROWS = 4096  # samples of a record that has a row for each
MAX_LAYOUT_BYTES = 1 << 20
MAX_NAME_LENGTH = 200
MAX_VALUE = 1e100  # so that squares and sums stay finite

_MARKER = "probe"
_FURTHER = "inputs."
_MOMENTS = ("count", "mean", "var")
_MAX_ID_BYTES = 4096


def encode_probed(
    probed: Probed, inputs: NDArray[Any] | dict[str, NDArray[Any]] | None = None
) -> bytes:
    """`inputs` are a few of the samples that the moments already count."""
    arrays, layout = to_arrays(probed.tally), probed.tally.moments.layout
    arrays[_MARKER] = np.asarray(FORMAT)
    arrays["version"] = np.frombuffer(probed.version.encode(), dtype=np.uint8)
    if watched := probed.watched:
        # Halved, since each part of a record that had to be cut repeats them.
        arrays["mean"], arrays["var"] = _single(arrays["mean"]), _single(arrays["var"])
        _, firsts = np.unique(layers_of(layout, watched.channels), return_index=True)
        arrays["watched.channels"] = np.ascontiguousarray(watched.channels, np.int64)
        arrays["watched.count"] = _single(watched.count[:, firsts])
        arrays["watched.mean"], arrays["watched.var"] = _single(watched.mean), _single(watched.var)
    if probed.scores is not None:
        arrays["scores"] = _single(probed.scores)
    if probed.ids is not None:
        arrays["ids"] = np.frombuffer(json.dumps(probed.ids).encode(), dtype=np.uint8)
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
        probed = Probed(
            version,
            tally,
            _watched(arrays, tally) if "watched.channels" in arrays else None,
            _rows(arrays["scores"], tally.samples) if "scores" in arrays else None,
            _ids(arrays["ids"].tobytes(), tally.samples) if "ids" in arrays else None,
        )
        inputs = _inputs(arrays)
    # Forwarded inputs are what the served model took, whatever layout other records have.
    return Batch(inputs, layout="NCHW", probed=probed)


def _single(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # the daemon refuses the infinity
        return np.ascontiguousarray(values, np.float32)


def _watched(arrays: Mapping[str, NDArray[Any]], tally: Tally) -> SampleMoments:
    channels: Integers = arrays["watched.channels"]
    listed = channels.dtype == np.int64 and channels.ndim == 1 and len(channels) > 0
    _require(listed and (channels[1:] > channels[:-1]).all(), "bad watched channels")
    _require(0 <= channels[0] <= channels[-1] < len(tally.moments.mean), "bad watched channels")
    count, mean, var = (_rows(arrays[f"watched.{name}"], tally.samples) for name in _MOMENTS)
    layers, columns = np.unique(layers_of(tally.moments.layout, channels), return_inverse=True)
    fits = count.shape[1] == len(layers) and mean.shape[1] == var.shape[1] == len(channels)
    _require(fits, "the samples' moments do not fit the watched channels")
    if not all(np.isfinite(each).all() for each in (count, mean, var)):
        raise BadRecord(Cause.NON_FINITE, "the moments hold NaN or infinity")
    _require(count.min() >= 0 and var.min() >= 0, "a count or variance is below 0")
    return SampleMoments(channels, count[:, columns], mean, var)


def _rows(array: NDArray[Any], samples: int) -> NDArray[Any]:
    fits = array.dtype == np.float32 and array.ndim == 2 and array.size and len(array) == samples
    _require(fits, "an array lacks a row of float32 for each sample")
    _require(samples <= MAX_ROWS, f"it has rows for over {MAX_ROWS:,} samples")
    return array


def _ids(text: bytes, samples: int) -> list[SampleId | None]:
    _require(samples <= MAX_ROWS and len(text) <= samples * _MAX_ID_BYTES, "its ids are too long")
    entries = json.loads(text)
    _require(type(entries) is list and len(entries) == samples, "it lacks an id for each sample")
    return [None if entry is None else _id(*entry) for entry in entries]


def _id(id: object, place: object) -> SampleId | None:
    if not (isinstance(id, str) and isinstance(place, int) and 0 <= place < MAX_SAMPLES):
        raise ValueError("bad ids")
    return SampleId(name, place) if (name := as_name(id)) else None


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
    for name in _MOMENTS:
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
