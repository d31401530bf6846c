"""The probe in a server whose model is on a GPU."""

import numpy as np
import pytest
import torch
from structlog.testing import capture_logs

from monitor.models.backends.eager.runner import keep_float32_exact
from monitor.probe import attach
from tests.models.inputs.rig import assert_same
from tests.models.rig import scores_of
from tests.probe.test_rows import X, sent, served


@pytest.fixture(autouse=True)
def exact():
    keep_float32_exact()


def probed(model, serve):
    probe, (batch,) = sent(model, serve)
    assert not probe.dropped
    return batch.probed


def assert_like_the_processors(record):
    expected = probed(served(), lambda model, _: model(X))
    assert record.version == expected.version
    assert_same(record.tally.moments, expected.tally.moments)
    assert_same(record.watched, expected.watched)
    np.testing.assert_allclose(record.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_records_are_those_of_the_processor(gpu, layout):
    calls = X.to(gpu, memory_format=layout).split([7, 1, 32])
    model = served().to(gpu, memory_format=layout)
    assert_like_the_processors(probed(model, lambda model, _: [model(x) for x in calls]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_under_autocast(gpu, dtype):
    def serve(model, _):
        with torch.autocast(gpu, dtype):
            model(X.to(gpu))

    expected = scores_of(probed(served(), lambda model, _: model(X)).tally.moments)
    scores = scores_of(probed(served().to(gpu), serve).tally.moments)
    assert scores == pytest.approx(expected, rel=0.02)


def test_a_busy_stream_of_the_servers_own_is_waited_for(gpu):
    model, x, stream = served().to(gpu), X.to(gpu), torch.cuda.Stream()
    torch.cuda.synchronize()

    def serve(model, _):
        with torch.cuda.stream(stream):
            for part in x.split(20):
                torch.cuda._sleep(300_000_000)
                model(part)

    assert_like_the_processors(probed(model, serve))


def test_the_serving_thread_never_waits_for_the_gpu(gpu):
    model, x = served().to(gpu), X.to(gpu)
    with attach(model, lambda *_: None, input_share=0.5) as probe, torch.inference_mode():
        model(x)
        probe.flush()
        torch.cuda._sleep(3_000_000_000)
        busy = torch.cuda.current_stream().record_event()
        model(x)
        assert not busy.query()
    assert probe.sent == 2 * len(x)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_model(gpu, mode):
    calls, model = X.to(gpu).split(8), torch.compile(served().to(gpu), mode=mode, fullgraph=True)
    assert_like_the_processors(probed(model, lambda model, _: [model(x) for x in calls]))


def test_capturing_a_cuda_graph_is_not_disturbed(gpu):
    model, x, graph = served().to(gpu), X.to(gpu), torch.cuda.CUDAGraph()
    with attach(model, lambda *_: None) as probe, torch.no_grad():
        expected = model(x)
        probe.flush()
        with torch.cuda.graph(graph):
            output = model(x)
        graph.replay()
    torch.testing.assert_close(output, expected)
    assert (probe.sent, sum(probe.dropped.values())) == (len(x), len(x))


def test_it_warns_of_tf32(gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32")
    with capture_logs() as logs, attach(served().to(gpu), lambda *_: None):
        assert "TF32" in logs[0]["event"]
