"""Exported networks are measured as their eager originals are, however the file was made."""

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from torch import nn

from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch, as_text
from tests.exported import exports
from tests.exported.exports import (
    X,
    assert_alike,
    eager,
    graph,
    load,
    measure,
    normalised,
    program,
    saved,
    with_batch,
)
from tests.support.site import images

FILES = {
    "unfolded.onnx": graph,
    "batch-of-1.onnx": lambda: with_batch(graph(), 1),
    "batch-of-4.onnx": lambda: with_batch(graph(), 4),
    "dynamic.pt2": program,
    "batch-of-4.pt2": lambda: exports.export(exports.network(), X[:4], dynamic=False),
}


@pytest.fixture(scope="module", params=FILES)
def file(request, tmp_path_factory):
    return saved(FILES[request.param](), tmp_path_factory.mktemp("exported") / request.param)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drift": {"rank_ratio": 0.5}},
        {"drift": {"first_layers": 2}, "compute": {"outputs": False}},
    ],
)
@pytest.mark.slow
def test_a_graph_with_batch_norm_measures_as_eager(file, options):
    model = load(file, **options)
    for inputs in (X, X[:1]):
        assert_alike(measure(model, inputs), measure(eager(**options), inputs))


def test_realigning_takes_the_whole_window_whatever_the_batch_size(file):
    expected, dark = measure(eager()).tally().moments, [Batch(normalised("night"))]
    realigned = eager().realign(dark, expected)
    assert np.abs(realigned - eager().measure(dark).log_probs).max() > 1
    np.testing.assert_allclose(load(file).realign(dark, expected), realigned, atol=1e-3)


def test_a_sample_of_another_shape_is_the_records_fault(file):
    with pytest.raises(BadRecord, match=r"shape \[1, 28, 28\], and a sample has shape \[1, 9, 9\]"):
        measure(load(file), X[:, :, :9, :9])


def test_a_folded_graph_is_watched_at_what_batch_norm_would_have_put_out(tmp_path):
    model = load(saved(graph(folded=True), tmp_path / "net.onnx"))
    measured, seen, network = measure(model), [], exports.network()
    for block in network[:4]:
        block.norm.register_forward_hook(lambda _, __, y: seen.append(y.detach().flatten(2)))
    network(torch.tensor(X))
    assert not measured.layout.anchored
    np.testing.assert_allclose(measured.mean, torch.cat([y.mean(2) for y in seen], 1), atol=1e-4)
    variances = torch.cat([y.var(2, correction=0) for y in seen], 1)
    np.testing.assert_allclose(measured.var, variances + 1e-5, rtol=1e-3)
    dark = [Batch(normalised("night"))]
    realigned = eager().realign(dark, measure(eager()).tally().moments)
    np.testing.assert_allclose(model.realign(dark, measured.tally().moments), realigned, atol=0.02)


@pytest.mark.parametrize("reader", ["BatchNormalization(x, one, zero, far, small)", "Conv(x, w)"])
def test_a_mean_far_from_zero_does_not_drown_the_variance(tmp_path, reader):
    one = np.ones(16, np.float32)
    model = exports.written(
        f"net (float[n, 16, h, v] x) => (float[n, 16, h, v] y) {{ y = {reader} }}",
        one=one,
        zero=0 * one,
        far=100 * one,
        small=one / 100,
        w=np.eye(16, dtype=np.float32)[:, :, None, None],
    )
    x = np.random.default_rng(0).normal(100, 0.1, (2, 16, 112, 112)).astype(np.float32)
    measured = measure(load(saved(model, tmp_path / "net.onnx"), outputs="none"), x)
    unit = 0.01 + 1e-5 if measured.layout.anchored else 1
    assert measured.var * unit == pytest.approx(x.var((2, 3), dtype=float) + 1e-5, rel=1e-3)
    assert (measured.count == 112 * 112).all()


@pytest.mark.parametrize("weight", [1.0, 1e-4, 1e-5, 0.0])
def test_a_folded_channel_that_is_all_bias_keeps_its_small_variance(tmp_path, weight):
    model = exports.written(
        "net (float[n, 16, h, v] x) => (float[n, 16, h, v] y) { y = Conv(x, w, b) }",
        w=np.diag(np.float32([weight] + [1] * 15))[:, :, None, None],
        b=np.full(16, 3, np.float32),
    )
    x = np.random.default_rng(0).normal(size=(2, 16, 112, 112)).astype(np.float32)
    measured = measure(load(saved(model, tmp_path / "net.onnx"), outputs="none"), x)
    assert measured.var[:, 0] == pytest.approx(weight**2 * x[:, 0].var((1, 2)) + 1e-5, rel=1e-3)


def test_a_graph_with_channels_last_takes_images_and_tensors_either_way_round(tmp_path):
    file, expected = saved(exports.channels_last(graph()), tmp_path / "net.onnx"), measure(eager())
    assert_alike(
        measure(load(file, preprocess=exports.PREPROCESS), images(count=11).inputs), expected
    )
    assert_alike(measure(load(file)), expected)
    for layout in ("NHWC", "NCHW"):
        assert_alike(measure(load(file, layout=layout), X.transpose(0, 2, 3, 1)), expected)


def test_a_graph_that_normalises_its_own_pixels_gets_them_as_they_were(tmp_path):
    model = exports.normalising(graph())
    file, pixels = saved(model, tmp_path / "net.onnx"), images(count=11).inputs
    assert_alike(measure(load(file), pixels), measure(eager()))
    with pytest.raises(BadRecord, match="remove mean and std"):
        measure(load(file, preprocess=exports.PREPROCESS), pixels)


@pytest.mark.parametrize("keep_io_types", [False, True])
def test_float16(tmp_path, keep_io_types):
    half = exports.halved(graph(folded=True), keep_io_types=keep_io_types)
    model = load(saved(half, tmp_path / "half.onnx"))
    full = load(saved(graph(folded=True), tmp_path / "full.onnx"))
    assert_alike(measure(model), measure(full), 0.01)
    expected = measure(full, X / 2).tally().moments
    realigned = (each.realign([Batch(X)], expected) for each in (model, full))
    np.testing.assert_allclose(*realigned, atol=0.1)


@pytest.mark.parametrize("style", ["QDQ", "QOperator", "dynamic"])
def test_int8(tmp_path, style):
    model, labels = load(exports.quantised(tmp_path, style)), images(count=128).labels
    clean, dark = (measure(model, normalised(shift, 128)) for shift in ("clean", "night"))
    assert [layer.channels for layer in clean.layout.layers] == [16, 24, 32, 48]
    assert np.median(dark.var.mean(0)[:16] / clean.var.mean(0)[:16]) < 0.5
    realigned = model.realign([Batch(normalised("night", 128))], clean.tally().moments)
    right = [
        np.mean(each.argmax(1) == labels) for each in (clean.log_probs, realigned, dark.log_probs)
    ]
    assert right[0] > 0.75
    assert right[1] > right[2] + 0.1


class Mixed(nn.Module):
    """Two inputs, two outputs, three kinds of norm, one of them called twice."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 8, 5, 4), nn.GroupNorm(2, 8))
        self.tokens, self.side, self.head = nn.LayerNorm(8), nn.RMSNorm(3), nn.Linear(11, 4)

    def forward(self, image, extra):
        x = self.stem(image).flatten(2).mT
        x = x + self.tokens(x + self.tokens(x).square())
        features = torch.cat([x.mean(1), self.side(extra)], 1)
        return {"features": features[:, :2], "logits": self.head(features)}


@pytest.mark.parametrize("name", ["net.onnx", "net.pt2"])
def test_several_inputs_outputs_and_kinds_of_norm(tmp_path, name):
    original = load(factory="tests.exported.test_graphs:Mixed")
    inputs = {"image": X, "extra": X[:, 0, 14, 13:16].copy()}
    made = exports.export(
        original.module.to(memory_format=torch.contiguous_format), *inputs.values()
    )
    if name.endswith(".onnx"):
        made = exports.to_onnx(made, output_names=["features", "logits"])
    model = load(saved(made, tmp_path / name))
    assert_alike(measure(model, inputs), measure(original, inputs))
    expected = measure(original, {key: x / 2 for key, x in inputs.items()}).tally().moments
    realigned = (each.realign([Batch(inputs)], expected) for each in (model, original))
    np.testing.assert_allclose(*realigned, atol=1e-3)
    with pytest.raises(BadRecord, match="also takes extra"):
        measure(model)


def test_a_published_transformer_measures_as_eager_without_its_padding(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = as_text(["Where is my parcel?", "Thanks", "It came two weeks late, and broken"])
    keys = {"preprocess": {"tokenizer": name}, "outputs": "none"}
    args = {"pretrained_model_name_or_path": name}
    expected = measure(
        load(factory="transformers:AutoModel.from_pretrained", args=args, **keys), texts
    )
    file = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = load(file, **keys)
    assert_alike(measure(model, texts), expected, 1e-3)
    ids = np.array([[101, 4283, 102]])  # "Thanks", with neither a mask nor token types
    assert_alike(measure(model, ids), expected[1:2], 1e-3)
    with pytest.raises(BadRecord, match="out of data bounds"):
        measure(model, ids + 50_000)


def test_text_is_padded_to_a_fixed_length_and_the_padding_does_not_count(tmp_path):
    table = np.random.default_rng(0).normal(size=(30_522, 4)).astype(np.float32)
    model = exports.written(
        """net (int32[2, 6] attention_mask, int32[2, 6] input_ids) => (float[2, 6, 4] y) {
            x = Gather(table, input_ids)
            y = MatMul(x, w)
        }""",
        table=table,
        w=np.eye(4, dtype=np.float32),
    )
    tokenizer = {"tokenizer": "sentence-transformers/all-MiniLM-L6-v2"}
    model = load(saved(model, tmp_path / "net.onnx"), preprocess=tokenizer)
    measured = measure(model, as_text(["Thanks", "a b c d e f g", "Thanks"]))
    assert measured.count[:, 0].tolist() == [3, 6, 3]
    assert measured.mean[2] == pytest.approx(table[[101, 4283, 102]].mean(0), abs=1e-5)


@pytest.mark.parametrize("batch", ["n", 2])
def test_a_layer_whose_first_axis_is_not_the_sample_still_gives_a_row_for_each(tmp_path, batch):
    model = exports.written(
        f"""net (float[{batch}, 5, 4] x) => (float[5, {batch}, 4] y) {{
            tokens = Transpose<perm = [1, 0, 2]>(x)
            y = MatMul(tokens, w)
        }}""",
        w=np.eye(4, dtype=np.float32),
    )
    x = np.random.default_rng(0).normal(size=(5, 5, 4)).astype(np.float32)
    measured = measure(load(saved(model, tmp_path / "net.onnx")), x)
    np.testing.assert_allclose(measured.mean, x.mean(1), atol=1e-5)
    np.testing.assert_allclose(measured.var, x.var(1) + 1e-5, atol=1e-5)
