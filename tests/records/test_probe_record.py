import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given

from monitor.domain.errors import Cause
from monitor.domain.moments import Layer, Layout, Moments, SampleMoments, Tally
from monitor.domain.records import Probed, SampleId
from monitor.records.probe_record import encode_probed
from tests.support.records import damaged, decode, outcome, rejection

LAYOUT = Layout((Layer("bn1", 2), Layer("bn2", 1)))
MOMENTS = Moments(LAYOUT, np.array([64.0, 16]), np.array([0.125, -2, 3]), np.array([1.0, 2, 0.5]))
ROWS = np.arange(32.0).reshape(16, 2)
WATCHED = SampleMoments(np.array([1, 2]), np.tile([4.0, 1], (16, 1)), -ROWS, ROWS)
IDS = [SampleId("caf\xe9", 3), *[None] * 15]
PROBED = Probed("ab" * 32, Tally(16, MOMENTS), WATCHED, ROWS + 1, IDS)


def layers(*entries):
    return np.frombuffer(json.dumps(entries).encode(), np.uint8)


def test_round_trip():
    batch = decode(encode_probed(PROBED), headers={"segment": b"door"})
    tally = batch.probed.tally
    assert (len(batch), batch.segment, batch.probed.version) == (0, "door", PROBED.version)
    assert (tally.samples, tally.moments.layout) == (16, LAYOUT)
    for name in ("count", "mean", "var"):
        assert np.array_equal(getattr(tally.moments, name), getattr(MOMENTS, name))
        assert np.array_equal(getattr(batch.probed.watched, name), getattr(WATCHED, name))
    assert (batch.probed.scores.tolist(), batch.probed.ids) == (PROBED.scores.tolist(), IDS)


def test_totals_that_no_probe_sends_never_reach_a_window():
    extra = {"count:confidence": np.array(16), "sum:confidence": np.ones(3)}
    value = safetensors.numpy.save(safetensors.numpy.load(encode_probed(PROBED)) | extra)
    assert decode(value).probed.tally.totals == {}


def test_forwarded_inputs_of_any_strides():
    inputs = np.arange(24, dtype=np.float32).reshape(2, 3, 4).transpose(0, 2, 1)
    assert np.array_equal(decode(encode_probed(PROBED, inputs)).inputs, inputs)


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("probe", np.array(2), Cause.WRONG_VERSION),
        ("mean", np.array([0, np.nan, 0]), Cause.NON_FINITE),
        ("mean", np.array([0, 1e200, 0]), Cause.NON_FINITE),
        ("mean", np.array([0, np.inf, 0], np.float32), Cause.NON_FINITE),
        ("inputs", np.array([[np.nan]]), Cause.NON_FINITE),
        ("mean", np.zeros(4), Cause.MALFORMED),
        ("var", np.array([1.0, -1, 1]), Cause.MALFORMED),
        ("count", np.array([1.0]), Cause.MALFORMED),
        ("watched.mean", np.full((16, 2), np.inf, np.float32), Cause.NON_FINITE),
        ("watched.mean", np.zeros((16, 3), np.float32), Cause.MALFORMED),
        ("watched.var", -np.ones((16, 2), np.float32), Cause.MALFORMED),
        ("watched.channels", np.array([2, 1]), Cause.MALFORMED),
        ("watched.channels", np.array([1, 3]), Cause.MALFORMED),
        ("scores", np.zeros((15, 2), np.float32), Cause.MALFORMED),
        ("ids", layers(["a", 0]), Cause.MALFORMED),
        ("ids", layers(*[["a", -1]] * 16), Cause.MALFORMED),
        ("samples", np.array(0), Cause.MALFORMED),
        ("samples", np.array(1.5), Cause.MALFORMED),
        ("version", np.zeros(3, np.uint8), Cause.MALFORMED),
        (
            "layout",
            layers({"name": "a", "channels": 4}, {"name": "b", "channels": -1}),
            Cause.MALFORMED,
        ),
        (
            "layout",
            layers({"name": "a", "channels": 2}, {"name": "a", "channels": 1}),
            Cause.MALFORMED,
        ),
        (
            "layout",
            layers({"name": 1, "channels": 2}, {"name": "a", "channels": 1}),
            Cause.MALFORMED,
        ),
    ],
)
def test_unsound_moments_are_rejected(name, array, cause):
    arrays = safetensors.numpy.load(encode_probed(PROBED)) | {name: array}
    assert rejection(safetensors.numpy.save(arrays)).cause is cause


@given(damaged(encode_probed(PROBED)))
def test_damage_is_a_rejection_at_worst(value):
    outcome(value)
