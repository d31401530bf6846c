"""What can be checked of the CUDA paths without a GPU."""

import subprocess
import sys

import torch

from monitor.probe import attach
from monitor.probe.cuda import StreamWork
from tests.models.nets import cnn


def test_loading_a_model_turns_off_tf32_however_it_was_turned_on():
    program = """
import torch
from tests.models.rig import load
backends = torch.backends
operations = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
for switch in (backends, backends.cudnn, *operations):
    switch.fp32_precision = "tf32"
    load()
    assert {each.fp32_precision for each in operations} == {"ieee"}, switch
    assert not backends.cudnn.allow_tf32 and not backends.cuda.matmul.allow_tf32
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_reporter_waits_for_a_calls_streams_before_it_reads(monkeypatch):
    steps = []

    class Stream:
        def record_event(self):
            steps.append("recorded")
            return self

        def synchronize(self):
            steps.append("waited")

    stream, queue_on = Stream(), StreamWork.queue_on
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(
        StreamWork, "queue_on", lambda work, _: queue_on(work, torch.device("cuda"))
    )
    model = cnn().eval()
    model[-1].register_forward_hook(lambda *_: steps.append("ran"))
    with attach(model, lambda *_: steps.append("sent")):
        model(torch.ones(2, 3, 8, 8))
    assert steps == ["ran", "recorded", "waited", "sent"]
