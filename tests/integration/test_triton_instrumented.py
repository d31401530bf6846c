"""An instrumented model on a real Triton: its inputs shift, an alert fires, and Triton swaps."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2

from monitor.models.backends.onnx.instrument import instrument
from monitor.probe import GraphProbe
from tests.exported import exports
from tests.support.site import WINDOW, images
from tests.support.swapping import follow_advice, shift
from tests.support.triton import Triton

pytestmark = pytest.mark.slow

# This build of Triton has only the Python backend, so the model starts ONNX Runtime itself.
MODEL = f"""
import sys
from pathlib import Path

import numpy
import triton_python_backend_utils as triton

sys.path.append({str(Path(onnxruntime.__file__).parents[1])!r})
import onnxruntime


class TritonPythonModel:
    def initialize(self, arguments):
        folder = Path(arguments["model_repository"], arguments["model_version"])
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")

    def execute(self, requests):
        return [triton.InferenceResponse(self.answer(request)) for request in requests]

    def answer(self, request):
        x = triton.get_input_tensor_by_name(request, "input").as_numpy()
        names = [each.name for each in self.session.get_outputs()]
        return list(map(triton.Tensor, names, self.session.run(names, {{"input": x}})))
"""

CONFIG = """
backend: "python"
max_batch_size: 32
input { name: "input", data_type: TYPE_FP32, dims: [1, 28, 28] }
output { name: "linear", data_type: TYPE_FP32, dims: [10] }
output { name: "drift_moments", data_type: TYPE_FP32, dims: [-1] }
version_policy { specific { versions: [1] } }
"""


def test_a_shift_raises_the_alert_and_swaps_the_served_model(site):
    exports.as_exported(site, day="folded", night="folded")
    with Triton(site.folder / "triton") as server:
        for version, name in enumerate(("day", "night"), start=1):
            folder = server.add("net", version, MODEL, CONFIG)
            instrument(site.manifest.with_name(f"{name}.onnx"), folder / "model.onnx", ["*"], None)
            site.edit_model(name, serving={"version": str(version)})
        server.load("net")
        site.configure(
            rules=[{"name": "shift", "false_alarms": "1/30d", "select_model": True}],
            swap={
                "mode": "auto",
                "target": {"type": "triton", "urls": [server.url], "model": "net"},
            },
        )
        exports.calibrate(site, day="clean", night="night")
        client = tritonclient.http.InferenceServerClient(server.url.removeprefix("http://"))

        def accuracy(shift, seed):
            """Serve three windows, as a client with the probe does, and let the daemon read."""
            classes = []
            with GraphProbe(site.spool, samples=WINDOW, max_age=3600, input_share=0.5) as probe:
                for x in np.split(exports.normalised(shift, 3 * WINDOW, seed), 6):
                    request = tritonclient.http.InferInput("input", x.shape, "FP32")
                    result = client.infer("net", [request.set_data_from_numpy(x)])
                    probe.observe(result, x)
                    classes += list(result.as_numpy("linear").argmax(1))
            assert not probe.dropped
            site.run()
            return np.mean(classes == images(shift, 3 * WINDOW, seed).labels)

        assert accuracy("clean", seed=0) > 0.75
        assert site.json("alerts") == []
        assert accuracy("night", seed=1) < 0.6
        assert [alert["rule"] for alert in site.json("alerts")] == ["shift"]
        assert site.decisions() == [("day", "night", "active")]
        assert accuracy("night", seed=2) > 0.75
    assert [window["model"] for window in site.json("history")] == ["day"] * 6 + ["night"] * 3
    assert [alert["state"] for alert in site.json("alerts")] == ["resolved"]
    assert site.status["rejected_records"] == 0


def test_a_derived_model_becomes_a_version_in_the_repository_once_it_is_approved(site):
    exports.as_exported(site, day="folded", night="folded")
    with Triton(site.folder / "triton") as server:
        # With its code as a backend, each version is one file, as with the ONNX backend.
        config = CONFIG.replace('backend: "python"', 'backend: "ort" runtime: "model.py"')
        first = server.add("net", 1, MODEL, config)
        (server.backends / "ort").mkdir()
        (first / "model.py").rename(server.backends / "ort" / "model.py")
        instrument(site.manifest.with_name("day.onnx"), first / "model.onnx", ["*"], None)
        site.edit_model("day", exported=str(first / "model.onnx"), serving={"version": "1"})
        server.load("net")
        target = {"type": "triton", "urls": [server.url], "model": "net"}
        site.configure(
            rules=[{"name": "shift", "false_alarms": "1/30d", "select_model": True}],
            swap={"adapt": {"output": str(first.parent)}, "target": target},
        )
        exports.calibrate(site, day="clean")

        def accuracy():
            scores = server.infer("net", input=exports.normalised("fog", 32, 99))["outputs"]
            (logits,) = (each["data"] for each in scores if each["name"] == "linear")
            return np.mean(np.reshape(logits, (32, 10)).argmax(1) == images("fog", 32, 99).labels)

        before = accuracy()
        shift(site, "fog", 3)
        assert site.status["awaiting_approval"]
        assert list(first.parent.glob("*/model.onnx")) == [first / "model.onnx"]
        follow_advice(site)
        assert site.status["active_model"].startswith("day-adapted-")
        assert accuracy() > before + 0.2


def test_the_grpc_clients_result_is_read_too(tmp_path):
    session = exports.instrumented(exports.saved(exports.graph(folded=True), tmp_path / "net.onnx"))
    response = service_pb2.ModelInferResponse()
    outputs = session.run(None, {"input": exports.X})
    for described, x in zip(session.get_outputs(), outputs, strict=True):
        response.outputs.add(name=described.name, datatype="FP32", shape=x.shape)
        response.raw_output_contents.append(x.tobytes())
    records = []
    with GraphProbe(lambda record, _: records.append(record)) as probe:
        probe.observe(tritonclient.grpc.InferResult(response))
        probe.flush()
        probe.observe(outputs)
    from_grpc, from_list = records
    assert from_grpc == from_list
