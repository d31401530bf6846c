"""The example zoo's networks as exported files, and ways to make odd ONNX files of them."""

import warnings
from functools import cache

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from monitor.cli.commands.start import STARTER
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.demo import data
from monitor.demo.nets import build
from monitor.domain.records import Batch
from monitor.models.backends.onnx.instrument import instrument
from monitor.models.weights import load_weights
from monitor.models.zoo import Zoo
from tests.support.site import images

PREPROCESS = {"mean": [0.29], "std": [0.35]}


def load(exported=None, drift=None, compute=None, **entry):
    entry |= {"exported": exported} if exported else {}
    manifest = Manifest(models={"net": entry})
    zoo = Zoo(manifest, DriftSettings(**drift or {}), ComputeSettings(**compute or {}))
    return zoo.load("net")


def eager(name="day", **options):
    weights = STARTER / "zoo" / f"{name}.safetensors"
    return load(factory="monitor.demo.nets:build", weights=weights, **options)


def normalised(shift="clean", count=11, seed=0):
    return ((images(shift, count, seed).inputs / 255 - 0.29) / 0.35).astype(np.float32)


X = normalised()


def assert_alike(measured, expected, tolerance=1e-4):
    assert measured.layout == expected.layout
    np.testing.assert_array_equal(measured.count, expected.count)
    np.testing.assert_allclose(measured.mean, expected.mean, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(measured.var, expected.var, rtol=tolerance, atol=tolerance)
    if expected.log_probs is not None:
        np.testing.assert_allclose(measured.log_probs, expected.log_probs, atol=10 * tolerance)


def measure(model, inputs=X):
    return model.measure([Batch(inputs)])


def network(name="day"):
    module = build().eval()
    load_weights(module, STARTER / "zoo" / f"{name}.safetensors")
    return module


def export(module, *examples, dynamic=True):
    batch = torch.export.Dim("batch")
    shapes = [{0: batch} for _ in examples] if dynamic else None
    return torch.export.export(module, tuple(map(torch.as_tensor, examples)), dynamic_shapes=shapes)


def to_onnx(program, **options):
    with warnings.catch_warnings(action="ignore"):
        return torch.onnx.export(program, verbose=False, **options).model_proto


@cache
def program(name="day"):
    return export(network(name), normalised(count=2))


def graph(name="day", folded=False):
    """A fresh copy, whose input is `input` and whose output is `linear`."""
    return onnx.ModelProto.FromString(_graph(name, folded))


@cache
def _graph(name, folded):
    return to_onnx(program(name), optimize=folded).SerializeToString()


def saved(model, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, path, **options)
    else:
        torch.export.save(model, path)
    return path


def as_exported(site, **kinds):
    """Put a `folded` or `unfolded` graph, or a `program`, in place of each named model."""
    for name, kind in kinds.items():
        if kind:
            file = f"{name}.pt2" if kind == "program" else f"{name}.onnx"
            made = program(name) if kind == "program" else graph(name, kind == "folded")
            saved(made, site.manifest.with_name(file))
            site.edit_model(name, exported=file, weights=None)


def calibrate(site, **shifts):
    """Like `Site.calibrate`, on fewer images."""
    for name, shift in shifts.items():
        file = data.reference()[:256].shifted(shift).save(site.folder / f"{name}-reference.npz")
        site.cli("calibrate", file, "--model", name)


def with_batch(model, size):
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = size
    return model


def with_input(model, kind, shape, *nodes, **constants):
    """Put nodes, which lead from `pixels` to `input`, before the graph."""
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", kind, ["n", *shape]))
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    return model


def channels_last(model):
    transpose = helper.make_node("Transpose", ["pixels"], ["input"], perm=[0, 3, 1, 2])
    return with_input(model, TensorProto.FLOAT, [28, 28, 1], transpose)


def normalising(model):
    """It takes uint8 pixels."""
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Sub", ["floats", "mean"], ["centred"]),
        helper.make_node("Div", ["centred", "std"], ["input"]),
    ]
    constants = {"mean": 0.29 * 255, "std": 0.35 * 255}
    return with_input(model, TensorProto.UINT8, [1, 28, 28], *nodes, **constants)


def halved(model, keep_io_types=False):
    return convert_float_to_float16(model, keep_io_types=keep_io_types)


def instrumented(file):
    """A session of its instrumented copy."""
    instrument(file, copy := file.with_stem("instrumented"), ["*"], None)
    return InferenceSession(copy)


def written(text, **arrays):
    """A graph in ONNX's own text format, with these initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    return model


class _Reference(quantization.CalibrationDataReader):
    def __init__(self):
        self._feeds = iter([{"input": normalised(count=64, seed=9)}])

    def get_next(self):
        return next(self._feeds, None)


def quantised(folder, style):
    """The folded graph in int8, in one of the three styles that ONNX Runtime writes."""
    model, target = graph(folded=True), folder / f"{style}.onnx"
    del model.graph.value_info[:]
    source, unsigned = saved(model, folder / "float.onnx"), quantization.QuantType.QUInt8
    if style == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=unsigned)
    else:
        form = quantization.QuantFormat[style]
        types = {"activation_type": unsigned} if style == "QOperator" else {}
        quantization.quantize_static(source, target, _Reference(), form, reduce_range=True, **types)
    return target
