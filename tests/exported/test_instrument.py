"""`instrument`, and the probe beside ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from typer.testing import CliRunner

from monitor.baseline.shift.responses import of_outputs
from monitor.cli.app import app
from monitor.domain.errors import ModelError, UsageError
from monitor.probe import GraphProbe, attach
from monitor.records.probe_record import decode_probed
from tests.exported import exports
from tests.exported.exports import X, graph, instrumented, load, measure, normalised, saved
from tests.support.site import WINDOW, images


def command(*arguments):
    return CliRunner().invoke(app, ["instrument", *map(str, arguments)], catch_exceptions=False)


def observed(*calls, **options):
    """The one record that these `(outputs, inputs)` give, and what was dropped."""
    records = []
    with GraphProbe(lambda record, _: records.append(decode_probed(record)), **options) as probe:
        for call in calls:
            probe.observe(*call)
    assert len(records) <= 1
    return next(iter(records), None), probe.dropped


def assert_probed_as_measured(file, inputs, **entry):
    """The probe sends what the daemon would have measured, and inputs that measure the same."""
    model, outputs = load(file, **entry), instrumented(file).run(None, inputs)
    batch, dropped = observed((outputs, inputs), input_share=1)
    probed, expected = batch.probed, model.measure([batch])
    pooled, channels = expected.tally().moments, probed.watched.channels
    assert (probed.version, probed.tally.moments.layout) == (model.version, pooled.layout)
    for sent, measured in [
        (probed.tally.moments.count, pooled.count),
        (probed.tally.moments.mean, pooled.mean),
        (probed.tally.moments.var, pooled.var),
        (probed.watched.mean, expected.mean[:, channels]),
        (probed.watched.var, expected.var[:, channels]),
    ]:
        np.testing.assert_allclose(sent, measured, rtol=1e-3, atol=1e-3)
    if expected.log_probs is None:
        assert probed.scores is None
    else:
        log_probs, _ = model.read_scores(probed.scores)
        np.testing.assert_allclose(log_probs, expected.log_probs, atol=1e-3)
    assert not dropped


@pytest.mark.parametrize("external", [False, True])
def test_the_copy_is_valid_and_predicts_the_same_under_the_same_version(tmp_path, external):
    file = saved(graph(folded=True), tmp_path / "net.onnx", save_as_external_data=external)
    copy = tmp_path / "served" / "model.onnx"
    said = json.loads(command(file, "-o", copy, "--json").stdout)
    assert len(said["files"]) == 1 + external
    assert (said["version"], said["needs_baseline"]) == (load(file).version, True)
    onnx.checker.check_model(copy, full_check=True)
    (before,), (after, moments) = (
        onnxruntime.InferenceSession(each).run(None, {"input": X}) for each in (file, copy)
    )
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert moments.shape == (len(X), said["columns"])
    exports.assert_alike(measure(load(copy)), measure(load(file)))

    again = json.loads(
        command(copy, "-o", tmp_path / "2.onnx", "--first-layers=1", "--json").stdout
    )
    assert (again["version"], again["layers"]) == (said["version"], said["layers"][:1])
    with pytest.raises(UsageError, match="exists"):
        command(file, "-o", copy)


def test_what_cannot_be_instrumented_says_why_and_writes_nothing(tmp_path):
    mixing = exports.written(
        """net (float[n, 5, 4] x) => (float[5, n, 4] y) {
            tokens = Transpose<perm = [1, 0, 2]>(x)
            y = MatMul(tokens, w)
        }""",
        w=np.eye(4, dtype=np.float32),
    )
    for model, name, message in [
        (mixing, "net.onnx", "is not the sample"),
        (exports.program(), "net.pt2", "is not ONNX"),
    ]:
        with pytest.raises(ModelError, match=message):
            command(saved(model, tmp_path / name), "-o", tmp_path / "copy.onnx")
    assert not (tmp_path / "copy.onnx").exists()


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (graph, lambda: {"input": X}),
        (lambda: exports.with_batch(graph(folded=True), 4), lambda: {"input": X[:4]}),
        (lambda: exports.channels_last(graph()), lambda: {"pixels": X.transpose(0, 2, 3, 1)}),
        (lambda: exports.normalising(graph()), lambda: {"pixels": images(count=11).inputs}),
        (lambda: exports.halved(graph(folded=True)), lambda: {"input": X.astype(np.float16)}),
    ],
    ids=["unfolded", "folded-batch-of-4", "NHWC", "uint8", "float16"],
)
def test_the_probe_sends_what_the_daemon_would_measure(tmp_path, model, inputs):
    assert_probed_as_measured(saved(model(), tmp_path / "net.onnx"), inputs())


def test_and_so_in_int8(tmp_path):
    assert_probed_as_measured(exports.quantised(tmp_path, "QDQ"), {"input": X})


def test_and_so_with_several_inputs_and_outputs_and_a_layer_called_twice(tmp_path):
    rng = np.random.default_rng(0)
    model = exports.written(
        """net (float[n, 4] gain, float[n, 4, 6] x) => (float[n, 4] pooled, float[n, 4] logits) {
            [norm] once = BatchNormalization(x, scale, bias, mean, var)
            [norm2] y = BatchNormalization(once, scale, bias, mean, var)
            pooled = ReduceMean<axes = [2], keepdims = 0>(y)
            logits = Mul(pooled, gain)
        }""",
        **{name: rng.uniform(1, 3, 4).astype("f") for name in ("scale", "bias", "mean", "var")},
    )
    for node in model.graph.node[:2]:
        node.name = f"/norm/{node.name}"
    inputs = {"x": rng.random((3, 4, 6), np.float32), "gain": rng.random((3, 4), np.float32)}
    file = saved(model, tmp_path / "net.onnx")
    assert [layer.name for layer in load(file).layout.layers] == ["norm"]
    assert_probed_as_measured(file, inputs)


def test_and_so_for_a_published_transformer_without_its_padding(tmp_path):
    file = tmp_path / "net.onnx"
    file.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ids = np.array([[101, 4283, 102, 0, 0], [101, 2073, 2003, 2009, 102]])
    inputs = {"attention_mask": np.sign(ids), "token_type_ids": 0 * ids, "input_ids": ids}
    assert_probed_as_measured(file, inputs)


def test_it_never_raises_into_serving_and_keeps_nothing_that_it_is_given(tmp_path):
    session = instrumented(saved(graph(), tmp_path / "net.onnx"))
    logits, moments = session.run(None, {"input": X})
    damaged, infinite = moments[:, :-1], moments.copy()
    infinite[0, -1] = np.inf
    batch, dropped = observed(([logits],), ([logits, damaged],), (infinite,), (None,))
    assert (batch, dropped) == (None, {"no_moments": 11, "error": 11, "non_finite": 11})

    records, outputs, inputs = [], {"linear": logits.copy(), "renamed": moments}, X.copy()
    with GraphProbe(lambda record, _: records.append(record), input_share=1) as probe:
        probe.observe(outputs, inputs)
        for array in (*outputs.values(), inputs):
            array[:] = np.nan
    batch = decode_probed(*records)
    np.testing.assert_array_equal(batch.probed.scores, logits)
    np.testing.assert_array_equal(batch.inputs, X)


def test_predictions_can_stay_on_the_server_and_a_session_takes_no_hooks(tmp_path):
    session = instrumented(saved(graph(), tmp_path / "net.onnx"))
    batch, _ = observed((session.run(None, {"input": X}), X), predictions=False)
    assert (batch.probed.scores, len(batch)) == (None, 0)
    with pytest.raises(ModelError, match="GraphProbe"):
        attach(session, tmp_path)


def test_its_windows_are_judged_and_labelled_as_their_inputs_would_be(site, monkeypatch):
    site.configure(labels={}, swap={"mode": "off"})
    exports.as_exported(site, day="folded")
    exports.calibrate(site, day="clean")
    # Of a classifier's responses a probe sends only the outputs, so the daemon is held to those.
    monkeypatch.setattr("monitor.baseline.baseline.responses", lambda m: of_outputs(m.log_probs))
    session, batch = instrumented(site.manifest.with_name("day.onnx")), images("fog")
    with GraphProbe(site.spool) as probe, probe.segment("dock"), probe.ids("upload"):
        for part in np.split(normalised("fog", WINDOW), 4):
            probe.observe(session.run(None, {"input": part}))
    labels = site.folder / "labels.json"
    labels.write_text(json.dumps({"id": "upload", "labels": batch.labels.tolist()}))
    site.cli("label", labels)
    site.run()
    (window,), (expected,) = (
        site.json("history"),
        site.json("score", batch.save(site.folder / "a.npz")),
    )
    assert window["segment"] == "dock"
    for signal in ("drift", "adjusted_drift", "effect_size", "confidence", "accuracy", "nll"):
        assert window[signal] == pytest.approx(expected[signal], rel=1e-2), signal
    assert np.log(window["p_value"]) == pytest.approx(np.log(expected["p_value"]), rel=0.02)
