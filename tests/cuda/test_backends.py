"""Each backend measures on a GPU what it measures on the processor."""

import numpy as np
import pytest
import torch

from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.records import Batch
from monitor.models.backends.opening import open_module
from monitor.probe import GraphProbe
from tests.exported import exports
from tests.exported.exports import assert_alike, measure
from tests.models import plain
from tests.models.inputs.nets import Encoder
from tests.models.inputs.rig import padded
from tests.models.rig import layer_scores, load, noise

IMAGES = noise(8, 3, 16, 16)


@pytest.mark.parametrize(
    ("factory", "options", "inputs"),
    [
        ("cnn", {}, noise(300, 3, 32, 32)),
        ("cnn", {"drift": {"rank_ratio": 0.5}}, IMAGES),
        ("cnn", {"drift": {"first_layers": 1}, "compute": {"outputs": False}}, IMAGES),
        ("dead", {}, IMAGES),
        ("kinds", {}, IMAGES),
        ("other_norms", {}, noise(4, 3, 6, 6)),
        ("Odd", {"args": {"quirk": "twice"}}, IMAGES),
        ("Odd", {"args": {"quirk": "view"}}, IMAGES),
        ("Odd", {"args": {"quirk": "regions"}}, IMAGES),
        ("tabular", {}, noise(9, 5)),
        ("volumes", {}, noise(3, 2, 4, 4, 4)),
        ("tests.models.inputs.nets:TextCnn", {}, padded(14)[0]),
    ],
)
def test_eager_networks(gpu, factory, options, inputs):
    moved = options | {"compute": options.get("compute", {}) | {"device": gpu}}
    here, there = load(factory, **options), load(factory, **moved)
    assert there.fingerprint == here.fingerprint
    assert_alike(measure(there, inputs), measure(here, inputs))


def test_a_large_mean_does_not_drown_the_variance(gpu):
    inputs = 100 + 0.1 * noise(32, 3, 64, 64)
    args = {"mean": 100, "var": 0.01}
    expected = plain.scores(load("bare_norm", args=args).module, inputs)["wasserstein"]
    model = load("bare_norm", args=args, compute={"device": gpu})
    assert layer_scores(model, inputs) == pytest.approx(expected, rel=1e-3)


def test_bfloat16_is_near_float32(gpu):
    model = exports.eager(compute={"device": gpu, "precision": "bfloat16"})
    dark = exports.normalised("night", 64)
    assert layer_scores(model, dark) == pytest.approx(layer_scores(exports.eager(), dark), rel=0.1)


def test_gradient_weights(gpu):
    options = {"drift": {"weights": "gradient"}, "input_shape": [3, 16, 16]}
    here, there = (load(**options, compute={"device": each}).layout for each in ("cpu", gpu))
    expected = pytest.approx([layer.weight for layer in here.layers], rel=1e-3)
    assert [layer.weight for layer in there.layers] == expected


@pytest.mark.parametrize("form", ["eager", "program"])
def test_a_stray_token_id_costs_its_record_and_not_the_device(gpu, tmp_path, form):
    ids = padded(12)[0]
    if form == "eager":
        model = load("Text", compute={"device": gpu})
    else:
        file = exports.saved(exports.export(Encoder().eval(), ids), tmp_path / "text.pt2")
        model = exports.load(file, compute={"device": gpu})
    before = measure(model, ids)
    with pytest.raises(BadRecord, match="out of range"):
        model.measure([Batch(ids + 50)])
    assert_alike(measure(model, ids), before)


def test_a_program(gpu, tmp_path):
    file = exports.saved(exports.program(), tmp_path / "day.pt2")
    assert_alike(measure(exports.load(file, compute={"device": gpu})), measure(exports.load(file)))
    x = torch.from_numpy(exports.X)
    served = open_module(file, gpu)(x.to(gpu))
    torch.testing.assert_close(served.cpu(), exports.network()(x), atol=1e-3, rtol=1e-3)


def test_a_program_exported_on_a_gpu_runs_on_the_processor(gpu, tmp_path):
    program = exports.export(exports.network().to(gpu), torch.from_numpy(exports.X).to(gpu))
    file = exports.saved(program, tmp_path / "day.pt2")
    assert_alike(measure(exports.load(file)), measure(exports.eager()))


@pytest.mark.parametrize("drift", [{}, {"rank_ratio": 0.5}, {"first_layers": 1}])
@pytest.mark.parametrize("folded", [False, True])
def test_onnx(onnx_gpu, tmp_path, folded, drift):
    file = exports.saved(exports.graph(folded=folded), tmp_path / "day.onnx")
    there = exports.load(file, drift, compute={"device": onnx_gpu})
    assert_alike(measure(there), measure(exports.load(file, drift)), 1e-3)


def test_an_instrumented_graph(onnx_gpu, tmp_path):
    file = exports.saved(exports.graph(folded=True), tmp_path / "day.onnx")
    expected = exports.instrumented(file).run(None, {"input": exports.X})
    x = torch.from_numpy(exports.X).to(onnx_gpu)
    served = open_module(file.with_stem("instrumented"), onnx_gpu)(x)
    for seen, wanted in zip(served, expected, strict=True):
        np.testing.assert_allclose(seen, wanted, atol=1e-3, rtol=1e-3)
    with GraphProbe(lambda *_: None, input_share=1) as probe:
        probe.observe(served, x)
    assert (probe.sent, probe.dropped) == (len(x), {})


def test_a_gpu_that_is_not_there_is_named(onnx_gpu, tmp_path):
    onnx, program = tmp_path / "day.onnx", tmp_path / "day.pt2"
    for file in (exports.saved(exports.graph(), onnx), exports.saved(exports.program(), program)):
        with pytest.raises(ModelError, match=r"compute\.device cuda:99 is not usable"):
            exports.load(file, compute={"device": "cuda:99"})
