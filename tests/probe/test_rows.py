"""What the probe sends of each sample: watched moments, scores and ids."""

from pathlib import Path

import numpy as np
import pytest
import torch
from structlog.testing import capture_logs
from torch import nn

from monitor.baseline.calibration import Calibration
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.domain.signals import Metric
from monitor.models.factories import build
from monitor.probe import attach, reporter
from monitor.probe.reports import watched_part
from monitor.records.probe_record import decode_probed
from monitor.scoring.adoption import sample_values
from tests.models.inputs.nets import Encoder
from tests.models.inputs.rig import assert_same
from tests.models.nets import settled
from tests.models.rig import load, noise

WIDE = "tests.probe.test_rows:wide"
IMAGES = noise(40, 3, 8, 8)
X = torch.from_numpy(IMAGES)


def wide(classes=5):
    """More channels than are watched."""
    body = [nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.Conv2d(64, 300, 3), nn.BatchNorm2d(300)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(300, classes)]
    return settled(nn.Sequential(*body, *head))


def served(factory=WIDE, **args):
    return build(factory, args, Path()).eval()


def sent(model, serve, limit=np.inf, **options):
    """The probe, and the batches that reach a destination which takes `limit` bytes."""
    batches = []

    def destination(record, segment):
        if len(record) > limit:
            raise BadRecord(Cause.OVERSIZED, "too large")
        batches.append(decode_probed(record))

    with attach(model, destination, **options) as probe, torch.inference_mode():
        serve(model, probe)
    return probe, batches


def whole(model, probe):
    model(X)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("factory", "args", "layers"),
    [
        (WIDE, {}, ["*"]),
        (WIDE, {}, ["3", "5"]),
        ("tests.models.nets:Odd", {"quirk": "twice"}, ["*"]),
    ],
)
def test_rows_are_the_daemons_own(factory, args, layers, layout):
    def serve(model, probe):
        for x in X.to(memory_format=layout).split([7, 1, 32]):
            model(x).zero_()  # as a server's softmax in place would

    _, (batch,) = sent(served(factory, **args).to(memory_format=layout), serve, layers=layers)
    daemons = load(factory, args=args, drift={"layers": layers})
    expected = daemons.measure([Batch(IMAGES)])
    assert_same(batch.probed.watched, watched_part(expected))
    log_probs, _ = daemons.read_scores(batch.probed.scores)
    np.testing.assert_allclose(log_probs, expected.log_probs, atol=1e-5)


@pytest.mark.parametrize(("layers", "tested"), [(["*"], True), (["1"], True), (["3"], False)])
def test_a_stream_of_fewer_layers_is_tested_by_sample_if_its_channels_came(layers, tested):
    model, calibration = load(WIDE, drift={"layers": layers}), Calibration(Metric.WASSERSTEIN)
    calibration.add(measured := model.measure([Batch(IMAGES)]))
    baseline, (_, (batch,)) = calibration.finish(), sent(served(), whole)
    with capture_logs() as logs:
        values = sample_values(batch.probed, model.layout, baseline)
    assert (bool(values), len(logs)) == (tested, 0 if tested else 1)
    for name, value in values.items():
        np.testing.assert_allclose(value, baseline.prepare(measured).values[name], atol=0.05)


def test_a_network_whose_rows_are_tokens_sends_only_pooled_moments():
    def serve(model, probe):
        model(torch.ones(3, 5, dtype=torch.int64)), probe.flush()
        model(torch.ones(5, 5, dtype=torch.int64))

    _, batches = sent(Encoder(batch_first=False).eval(), serve)
    assert [(b.probed.tally.samples, b.probed.watched) for b in batches] == [(3, None), (5, None)]


def test_predictions_may_stay_on_the_server():
    _, (batch,) = sent(served(), whole, predictions=False)
    assert (batch.probed.scores, len(batch.probed.watched.mean)) == (None, len(X))


def test_scores_that_contradict_the_manifest_cost_only_their_record():
    with pytest.raises(BadRecord, match="outputs: probabilities"):
        load(WIDE, outputs="probabilities").read_scores(noise(4, 5))


def test_ids_keep_their_places_past_a_lost_call_and_must_fit_their_call():
    def serve(model, probe):
        with probe.ids(7):
            model(X[:1]), model(X[:2] * torch.nan), model(X[:1])
        with probe.ids([b"a", None, "a"]):
            model(X[:3]), model(X[:2])

    probe, (batch,) = sent(served(), serve)
    assert batch.probed.ids == [("7", 0), ("7", 3), ("a", 0), None, ("a", 1), None, None]
    assert probe.dropped == {"non_finite": 2, "wrong_ids": 2}


@pytest.mark.parametrize(("limit", "classes", "share"), [(1e6, 20_000, 0.5), (40_000, 5, 0)])
def test_large_records_are_cut_into_parts_that_add_up(limit, classes, share):
    with capture_logs() as logs:
        probe, batches = sent(served(classes=classes), whole, limit, input_share=share)
    parts, daemons = [batch.probed for batch in batches], load(WIDE, args={"classes": classes})
    expected = daemons.measure([Batch(IMAGES)])
    assert len(parts) > 2
    assert (probe.sent, probe.dropped, logs) == (len(X), {}, [])
    assert sum(map(len, batches)) == share * len(X)
    total = sum((part.tally for part in parts[1:]), parts[0].tally)
    assert_same(total.moments, expected.tally().moments)
    means = np.concatenate([part.watched.mean for part in parts])
    np.testing.assert_allclose(means, watched_part(expected).mean, atol=1e-4)


def test_a_destination_that_takes_little_still_gets_the_pooled_moments():
    with capture_logs() as logs:
        probe, batches = sent(served(), whole, limit=7000)
    assert (probe.sent, probe.dropped) == (len(X), {})
    assert all(batch.probed.watched is None for batch in batches)
    assert ["only pooled moments" in entry["event"] for entry in logs] == [True]
    assert sent(served(), whole, limit=100)[0].dropped == {"send_failed": len(X)}


def test_the_rows_that_wait_are_bounded_without_loss(monkeypatch):
    monkeypatch.setattr(reporter, "MAX_OPEN_BYTES", 100_000)
    _, batches = sent(served(), lambda model, _: [model(X) for _ in range(4)])
    assert [batch.probed.tally.samples for batch in batches] == [80, 80]
